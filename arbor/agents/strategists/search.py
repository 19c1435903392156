"""The strategist that needs no model: it searches the choices in `task.space` with Optuna."""

from collections.abc import Iterator
from itertools import chain
from random import Random

from arbor.agents.executors.params_file import ParamsFile
from arbor.agents.roles import AgentContext, Archive, Idea, Outlook, Plan, Reflection
from arbor.agents.strategists.search_group import Group
from arbor.agents.strategists.search_insights import describe_effect, summarize_effects
from arbor.agents.tuning.sampler import draw_points
from arbor.config import Config, Scalar, Task
from arbor.tree import ROOT, AgentView, Choices, NodeView, Objective

_MIN_POINTS_FOR_OPTUNA = 4  # measured points of a group; with fewer, it is sampled at random
_DRAWS_PER_SAMPLER = 10  # before a simpler sampler is asked for an untried point


class SearchStrategist:
    """A strategist that tries each group once, in order, and then returns to those that paid.

    It keeps no state: all that it knows is in the view.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._uses_results = config.coordinator.insights

    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        view = context.view
        groups = await self._read_groups(view, archive)
        open_groups = [group for group in groups if group.is_open]
        if not open_groups or outlook.experiments_left <= 0:
            return Plan()

        is_stuck = bool(outlook.advice)
        group = self._pick_group(open_groups, view, is_stuck)
        at_random = is_stuck or not self._uses_results
        choices = self._pick_choices(group, view.objective, at_random)

        parent = group.direction.id if group.direction else ROOT
        idea = Idea(parent, group.hypothesis(choices), choices=choices)
        if group.direction or self._config.coordinator.max_depth == 1:
            return Plan([idea])
        new_direction = Idea(ROOT, f"Search the choices for {group.name}", children=[idea])
        return Plan([new_direction])

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection:
        if not self._uses_results:
            return Reflection()
        insights = _insights(context.view, node, self._config.task)
        groups = await self._read_groups(context.view, archive)
        return Reflection(insights, _directions_to_prune(groups, self._config.task))

    async def _read_groups(self, view: AgentView, archive: Archive) -> list[Group]:
        task = self._config.task
        trunk = await archive.trunk()
        params = ParamsFile.read(task.params_file, trunk.resolve(task.params_file))
        search_nodes = [node for node in view.values() if node.choices]
        groups = []
        for name, space in task.space.items():
            nodes = [node for node in search_nodes if node.choices.keys() == space.keys()]
            direction = _direction_of(view, nodes)
            groups.append(Group(name, space, params.values(space), nodes, direction))
        return groups

    def _pick_group(self, groups: list[Group], view: AgentView, is_stuck: bool) -> Group:
        if not self._uses_results:
            return _least_tried(groups)
        if not is_stuck:
            return max(groups, key=_priority)
        # Leave the group that was tried last, if there is another.
        last_keys = view[view.finished[-1]].choices.keys() if view.finished else None
        other_groups = [group for group in groups if group.space.keys() != last_keys]
        return _least_tried(other_groups or groups)

    def _pick_choices(self, group: Group, objective: Objective, at_random: bool) -> Choices:
        """Return the first untried point from Optuna, else from random draws, else of the grid."""
        random = Random(f"{self._config.seed} {group.name} {len(group.nodes)}")
        effects = [] if at_random else group.effects(objective)
        samplers = []
        if len(effects) >= _MIN_POINTS_FOR_OPTUNA:
            samplers.append(_optuna_points(group, effects, seed=random.getrandbits(32)))
        samplers.append(_random_points(group, random))
        samplers.append(group.grid())
        return next(group.untried(chain(*samplers)))


def _direction_of(view: AgentView, nodes: list[NodeView]) -> NodeView | None:
    """Return the direction that a group's nodes are below, or None if they have none."""
    for node in nodes:
        if node.parent and node.depth > 1:
            return view[node.parent]
    return None


def _least_tried(groups: list[Group]) -> Group:
    return min(groups, key=lambda group: len(group.nodes))


def _priority(group: Group) -> tuple[bool, bool, bool, int, float]:
    """Return a sort key that is highest for the group to try next."""
    # Two running nodes of one group would conflict, and neither could learn from the other.
    is_idle = not group.is_busy
    is_untried = not group.nodes
    may_help = not group.is_useless
    kept_gain = sum(node.gain or 0 for node in group.nodes if node.is_kept)
    return is_idle, is_untried, may_help, -group.tries_since_merge, kept_gain


def _insights(view: AgentView, node_id: str, task: Task) -> dict[str, str]:
    """Describe a node's effect, and for each ancestor sum up the effects below it."""
    finished = [view[finished_id] for finished_id in view.finished]
    node, *ancestors = view.lineage(node_id)
    insights = {node_id: describe_effect(node, task)}
    for ancestor in ancestors:
        subtree = [other for other in finished if _is_in_subtree(other.id, ancestor.id)]
        insights[ancestor.id] = summarize_effects(subtree, task)
    return insights


def _is_in_subtree(node_id: str, top_id: str) -> bool:
    return top_id in (ROOT, node_id) or node_id.startswith(f"{top_id}.")


def _directions_to_prune(groups: list[Group], task: Task) -> dict[str, str]:
    """Return a lesson for each direction that has no winner, and is exhausted or useless.

    The last open group is searched to its end, even if it looks useless.
    """
    open_names = {group.name for group in groups if group.is_open}
    lessons = {}
    for group in groups:
        if not group.direction or group.is_pruned or group.is_busy or group.has_winner:
            continue
        if group.name not in open_names:
            reason = "No choice is left."
        elif group.is_useless and len(open_names) > 1:
            reason = "No choice beat trunk on dev."
            open_names.remove(group.name)
        else:
            continue
        lessons[group.direction.id] = f"{reason} {summarize_effects(group.nodes, task)}"
    return lessons


def _random_points(group: Group, random: Random) -> Iterator[Choices]:
    for _ in range(_DRAWS_PER_SAMPLER):
        yield {key: random.choice(options) for key, options in group.space.items()}


def _optuna_points(
    group: Group, effects: list[tuple[Choices, float]], seed: int
) -> Iterator[Choices]:
    """Draw from Optuna's tree-structured Parzen estimator, fitted to the measured effects."""
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

    # Positions stand in for values, which Optuna would mix up where 1 and true are both choices.
    distributions: dict[str, BaseDistribution] = {}
    for key, options in group.space.items():
        if _is_ordered(options):
            distributions[key] = IntDistribution(0, len(options) - 1)
        else:
            distributions[key] = CategoricalDistribution(range(len(options)))

    history = []
    for choices, effect in effects:
        positions = group.positions(choices)
        if len(positions) == len(distributions):  # or one of its values is not among the choices
            history.append((positions, effect))

    for point in draw_points(distributions, history, seed, _DRAWS_PER_SAMPLER):
        yield {key: options[int(point[key])] for key, options in group.space.items()}


def _is_ordered(options: list[Scalar]) -> bool:
    """Return whether these are numbers in order, so that one says something of its neighbours."""
    numbers = [option for option in options if isinstance(option, int | float)]
    return len(options) > 2 and options in (sorted(numbers), sorted(numbers, reverse=True))
