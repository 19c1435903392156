"""Decides how the inputs reach a checkout: each as a mount of its own, or as a link."""

import os
from collections import Counter
from dataclasses import dataclass, field
from posixpath import dirname

from arbor.errors import UsageError
from arbor.lab.repo.paths import is_within, without_slashes
from arbor.lab.repo.policy import Policy

MAX_MOUNTS = 64  # each makes the next one dearer
_MAX_MASKS = 1500  # bubblewrap takes 9,000 arguments
_TOP = ""  # the repository's own folder


@dataclass(frozen=True)
class Placement:
    """The inputs that one kind of command may read."""

    mounted: frozenset[str]
    linked: frozenset[str]  # to the user's files
    # With mounts: the folders of `linked`, each of which is mounted aside as a whole.
    linked_folders: list[str]
    # Without mounts: the target of each of `linked` that leads back to the project's code, as the
    # packages of a workspace do.
    links_to_code: dict[str, str] = field(default_factory=dict)

    @property
    def all(self) -> frozenset[str]:
        return self.mounted | self.linked

    @property
    def data(self) -> frozenset[str]:
        """All but the links to the project's code."""
        return self.all - self.links_to_code.keys()


def place_with_links(
    policy: Policy, names: list[str], masked: list[str], links_to_code: dict[str, str]
) -> Placement:
    """Link every input, and leave out what is masked, since there is no mount to cover it."""
    names = [name.rstrip("/") for name in policy.without(names, masked)]
    placed = frozenset(names)
    links_to_code = {
        link: target for link, target in links_to_code.items() if is_within(link, placed)
    }
    data = without_slashes(policy.without(names, list(links_to_code)))
    return Placement(
        mounted=frozenset(),
        linked=data.union(links_to_code),
        linked_folders=[],
        links_to_code=links_to_code,
    )


def place_with_mounts(
    policy: Policy, names: list[str], masked: list[str], caches: list[str]
) -> Placement:
    """Mount the inputs. If there are too many, link those of the fullest folders instead."""
    if len(masked) > MAX_MOUNTS:
        names = [name.rstrip("/") for name in policy.without(names, masked)]
    always_mounted = without_slashes([*policy.environments, *caches])
    always_mounted |= {name for name in names if name.endswith("node_modules")}
    linkable = [name for name in names if name not in always_mounted]

    folders = _fullest_folders(linkable, excess=len(names) - MAX_MOUNTS)
    if _TOP in folders:
        linked = frozenset(linkable)
        outermost = [_TOP]
    else:
        linked = frozenset(name for name in linkable if is_within(name, folders))
        outermost = sorted(folder for folder in folders if not is_within(dirname(folder), folders))
    _check_can_mask(masked, outermost)
    return Placement(mounted=frozenset(names) - linked, linked=linked, linked_folders=outermost)


def is_in_folders(name: str, folders: list[str]) -> bool:
    """Return whether the name lies in one of the folders, of which one may be the top."""
    return _TOP in folders or is_within(name, folders)


def _fullest_folders(names: list[str], excess: int) -> frozenset[str]:
    """Return as few folders as hold `excess` of the names between them."""
    folders = set()
    for folder, count in Counter(map(dirname, names)).most_common():
        if excess <= 0:
            break
        folders.add(folder)
        excess -= count
    if len(folders) > MAX_MOUNTS:
        return frozenset([_TOP if _TOP in folders else os.path.commonpath(list(folders))])
    return frozenset(folders)


def _check_can_mask(masked: list[str], folders: list[str]) -> None:
    if sum(is_in_folders(name, folders) for name in masked) > _MAX_MASKS:
        raise UsageError(
            f"Over {_MAX_MASKS} hidden files lie loose among many shared ones, in "
            f"{folders[0] or 'the top folder'}, which bubblewrap can't mask. "
            "Give them a folder of their own, or set sandbox.backend=landlock."
        )
