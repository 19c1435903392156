"""The strategist that needs no model: Optuna over the choices in `task.space`."""

from collections.abc import Iterator
from itertools import chain
from random import Random

from arbor.agents.executors.params_file import ParamsFile
from arbor.agents.roles import AgentContext, Archive, Idea, Outlook, Plan, Reflection
from arbor.agents.strategists.search_group import Group
from arbor.agents.strategists.search_insights import describe_effect, summarize
from arbor.config import Config, Scalar
from arbor.tree import ROOT, AgentView, Choices

RANDOM_START = 4  # measured points of a group before Optuna models it
DRAWS = 10  # from one sampler, before a simpler one is asked for an untried point


class SearchStrategist:
    """Tries each group once, in the order given, then returns to those that paid. All it knows is in the view."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._learns = config.coordinator.insights

    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        view = context.view
        groups = [group for group in await self._groups(view, archive) if group.open]
        if not groups or outlook.experiments_left <= 0:
            return Plan()
        group = self._pick_group(groups, view, stuck=bool(outlook.advice))
        choices = self._pick_choices(
            group, view, at_random=bool(outlook.advice) or not self._learns
        )
        idea = Idea(
            group.direction.id if group.direction else ROOT,
            group.hypothesis(choices),
            choices=choices,
        )
        if group.direction or self._config.coordinator.max_depth == 1:
            return Plan([idea])
        return Plan([Idea(ROOT, f"Search the choices for {group.name}", children=[idea])])

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection:
        if not self._learns:
            return Reflection()
        view = context.view
        finished = [view[id] for id in view.finished]
        insights = {node: describe_effect(view[node], view.metric)}
        for above in view.lineage(node)[1:]:
            below = [
                each
                for each in finished
                if above.id == ROOT or f"{each.id}.".startswith(f"{above.id}.")
            ]
            insights[above.id] = summarize(below, view.metric)

        groups = await self._groups(view, archive)
        still_open = {group.name for group in groups if group.open}
        prune = {}
        for group in groups:
            if (
                not group.direction
                or group.direction.lesson
                or group.busy
                or any(node.is_kept for node in group.nodes)
            ):
                continue
            if group.name not in still_open:
                prune[group.direction.id] = (
                    f"No choice is left. {summarize(group.nodes, view.metric)}"
                )
            elif group.useless and len(still_open) > 1:
                still_open.remove(group.name)
                prune[group.direction.id] = (
                    f"No choice beat trunk on dev. {summarize(group.nodes, view.metric)}"
                )
        return Reflection(insights, prune)

    async def _groups(self, view: AgentView, archive: Archive) -> list[Group]:
        task = self._config.task
        params = ParamsFile.read(
            task.params_file, (await archive.trunk()).resolve(task.params_file)
        )
        searched = [node for node in view.values() if node.choices]
        groups = []
        for name, space in task.space.items():
            nodes = [node for node in searched if node.choices.keys() == space.keys()]
            direction = next(
                (view[node.parent] for node in nodes if node.parent and node.depth > 1), None
            )
            groups.append(Group(name, space, params.values(space), nodes, direction))
        return groups

    def _pick_group(self, groups: list[Group], view: AgentView, stuck: bool) -> Group:
        if not self._learns:
            return min(groups, key=lambda group: len(group.nodes))
        if stuck:
            latest = view[view.finished[-1]].choices.keys() if view.finished else None
            return min(groups, key=lambda group: (group.space.keys() == latest, len(group.nodes)))

        def promise(group: Group) -> tuple[bool, bool, bool, int, float]:
            gained = sum(node.gain or 0 for node in group.nodes if node.is_kept)
            # Two running nodes of one group would conflict, and neither could learn from the other.
            return not group.busy, not group.nodes, not group.useless, -group.misses, gained

        return max(groups, key=promise)

    def _pick_choices(self, group: Group, view: AgentView, at_random: bool) -> Choices:
        random = Random(f"{self._config.seed} {group.name} {len(group.nodes)}")
        effects = [] if at_random else group.effects(view.objective)
        modelled = (
            _suggestions(group, effects, random.getrandbits(32))
            if len(effects) >= RANDOM_START
            else []
        )
        drawn = (
            {key: random.choice(options) for key, options in group.space.items()}
            for _ in range(DRAWS)
        )
        return next(group.untried(chain(modelled, drawn, group.grid())))


def _suggestions(
    group: Group, effects: list[tuple[Choices, float]], seed: int
) -> Iterator[Choices]:
    """Draws from Optuna's tree-structured Parzen estimator, fitted to the measured effects."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # Positions stand in for values, which Optuna would mix up where 1 and true are both choices.
    axes: dict[str, optuna.distributions.BaseDistribution] = {
        key: optuna.distributions.IntDistribution(0, len(options) - 1)
        if _is_ordered(options)
        else optuna.distributions.CategoricalDistribution(range(len(options)))
        for key, options in group.space.items()
    }
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=1, seed=seed)
    )
    for choices, effect in effects:
        if len(positions := group.positions(choices)) == len(axes):
            study.add_trial(
                optuna.trial.create_trial(params=positions, distributions=axes, value=effect)
            )
    for _ in range(DRAWS):
        drawn = study.ask(axes).params
        yield {key: options[drawn[key]] for key, options in group.space.items()}


def _is_ordered(options: list[Scalar]) -> bool:
    """Numbers listed in order: what holds for one says something of its neighbours."""
    numbers = [option for option in options if isinstance(option, int | float)]
    return len(options) > 2 and options in (sorted(numbers), sorted(numbers, reverse=True))
