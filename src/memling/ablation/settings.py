"""The settings of an ablation, and the named conditions that isolate CogMemLM's mechanisms."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from memling.errors import InputError, format_suggestions
from memling.evaluate.settings import TaskSettings
from memling.pretrain.settings import PretrainSettings

PLAIN_SETTINGS = {
    "curriculum": False,
    "staged_vocabulary": False,
    "shaping": "off",
    "stage_order": "rising",
    "cuts": "lexicon",
}
"""Every condition starts from these settings, which switch CogMemLM's mechanisms off."""
NAMED_CONDITIONS: Mapping[str, Mapping[str, Any]] = {
    "plain": {},
    "curriculum": {"curriculum": True},
    # A staged vocabulary requires stages, so this condition has random ones.
    "vocabulary": {"curriculum": True, "stage_order": "random", "staged_vocabulary": True},
    "shaping": {"shaping": "text"},
    "token_shaping": {"shaping": "tokens"},
    "all": {"curriculum": True, "staged_vocabulary": True, "shaping": "text"},
    "reversed": {"curriculum": True, "stage_order": "reversed"},
    "random_stages": {"curriculum": True, "stage_order": "random"},
    "random_cuts": {"shaping": "text", "cuts": "random"},
}
CONTROL_PAIRS = [
    ("curriculum", "reversed"),
    ("curriculum", "random_stages"),
    ("vocabulary", "random_stages"),
    ("shaping", "random_cuts"),
]
"""Each mechanism is paired with a control, which has only the mechanism's side effects."""


MAX_CONDITION_COUNT = 100
CONDITION_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
"""A condition's name is also that of a directory."""
BUDGET_SETTINGS = frozenset({"epochs", "steps", "words"})


class AblateSettings(TaskSettings, PretrainSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {key: value for key, value in preset.items() if key not in PLAIN_SETTINGS}
        for name, preset in PretrainSettings.presets.items()
    }

    conditions: list[str] | dict[str, dict[str, Any]] = list(NAMED_CONDITIONS)
    """A list of CogMemLM's named conditions, or a table of your own, as in `{slow = {}, fast = {warmup = 0.01}}`."""
    baseline: str = "plain"
    """The condition with which all others are compared. In a table of your own, it is by default the first."""
    contrasts: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = []
    """Further pairs of conditions to compare, as in `[["fast", "faster"]]`. The second is taken from the first."""
    seeds: int = Field(default=3, ge=1, le=100)
    """The number of runs of each condition. Their seeds count up from `seed`."""
    budget: Literal["tokens", "passes"] = "tokens"
    """For named conditions without `steps` or `words`. `tokens`: every run takes as many steps as `all` needs for
    `epochs`. `passes`: each takes `epochs`."""

    @property
    def has_named_conditions(self) -> bool:
        return isinstance(self.conditions, list)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The compared pairs: each condition and the baseline, each mechanism and its controls, and `contrasts`."""
        pairs = [(name, self.baseline) for name in self.conditions if name != self.baseline]
        if self.has_named_conditions:
            pairs += [pair for pair in CONTROL_PAIRS if set(pair) <= set(self.conditions)]
        return list(dict.fromkeys([*pairs, *((first, second) for first, second in self.contrasts)]))

    @property
    def trusts_any_remote_code(self) -> bool:
        """Whether any condition sets `trust_remote_code`. Its saved model then needs the setting to be scored."""
        return any(
            self.get_overrides(name).get("trust_remote_code", self.trust_remote_code) for name in self.conditions
        )

    def get_overrides(self, condition: str) -> Mapping[str, Any]:
        """Return the values with which `condition` overrides the shared settings."""
        if isinstance(self.conditions, list):
            return {**PLAIN_SETTINGS, **NAMED_CONDITIONS[condition]}
        return self.conditions[condition]

    def build_pretrain_settings(self, condition: str, seed: int, steps: int | None = None) -> PretrainSettings:
        """Return the settings of one model. `steps` is the step count that the job computed for all models."""
        shared = {name: getattr(self, name) for name in self.model_fields_set & PretrainSettings.model_fields.keys()}
        overrides = self.get_overrides(condition)
        # Drop the shared settings that would take precedence over one of the condition's overrides.
        if BUDGET_SETTINGS & overrides.keys():
            shared = {name: value for name, value in shared.items() if name not in BUDGET_SETTINGS}
        elif steps:
            shared["steps"] = steps
        if "vocabulary_sizes" in overrides:
            shared.pop("vocabulary_size", None)
        if "objective" in overrides and "causal" in (self.objective, overrides["objective"]):
            shared.pop("architecture", None)
        return PretrainSettings.resolve(overrides={**shared, **overrides, "seed": seed})

    @property
    def evaluate_overrides(self) -> dict[str, Any]:
        """The values of `EvaluateSettings` for every model's evaluation."""
        values = {name: getattr(self, name) for name in TaskSettings.model_fields}
        return values | {"trust_remote_code": self.trusts_any_remote_code}

    @model_validator(mode="before")
    @classmethod
    def _add_custom_condition_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        conditions = values.get("conditions")
        if isinstance(conditions, dict):
            return {**PLAIN_SETTINGS, "baseline": next(iter(conditions), ""), **values}
        return values

    @field_validator("conditions", mode="before")
    @classmethod
    def _validate_conditions(cls, conditions: object) -> object:
        if not isinstance(conditions, list | dict) or not all(isinstance(name, str) for name in conditions):
            raise ValueError("give a list of names, or a table such as [conditions.NAME] for each condition")
        for name in conditions:
            if isinstance(conditions, list) and name not in NAMED_CONDITIONS:
                raise ValueError(
                    f"{name!r} is no named condition. {format_suggestions(name, NAMED_CONDITIONS).rstrip('.')}"
                )
            if not CONDITION_NAME_PATTERN.fullmatch(name):
                raise ValueError(f"the name {name!r} must be up to 40 ASCII letters, digits, dots, `_` and `-`")
            if isinstance(conditions, dict) and not isinstance(conditions[name], dict):
                raise ValueError(f"{name!r} must be a table of settings, such as [conditions.{name}]")
        if not 2 <= len(conditions) <= MAX_CONDITION_COUNT:
            raise ValueError(f"there must be from 2 to {MAX_CONDITION_COUNT} conditions, not {len(conditions)}")
        if len({name.lower() for name in conditions}) < len(conditions):
            raise ValueError("no condition may be named twice, even in another case")
        return conditions

    @field_serializer("conditions", when_used="json")
    def _serialize_conditions(self, conditions: list[str] | dict[str, dict[str, Any]]) -> Any:
        """A class or a path in a condition is recorded as `pretrain` records it."""
        if isinstance(conditions, list):
            return conditions
        recorded = {name: self.build_pretrain_settings(name, self.seed).model_dump(mode="json") for name in conditions}
        return {name: {key: recorded[name][key] for key in overrides} for name, overrides in conditions.items()}

    @model_validator(mode="after")
    def _validate_pairs(self) -> Self:
        if self.baseline not in self.conditions:
            raise ValueError(f"`conditions` must include {self.baseline}, which is the `baseline`")
        for first, second in self.contrasts:
            if first == second or not {first, second} <= set(self.conditions):
                raise ValueError(f"the contrast of {first!r} and {second!r} must name two of the `conditions`")
        return self

    @model_validator(mode="after")
    def _validate_named_conditions(self) -> Self:
        if not self.has_named_conditions:
            return self
        switches = self.model_fields_set & PLAIN_SETTINGS.keys()
        if switches:
            raise ValueError(f"`{min(switches)}` differs from condition to condition. Choose those with `conditions`")
        if self.steps and self.budget == "passes":
            raise ValueError("equal passes take different numbers of steps. Set `epochs` instead of `steps`")
        return self

    @model_validator(mode="after")
    def _validate_custom_conditions(self) -> Self:
        if self.has_named_conditions:
            return self
        if "budget" in self.model_fields_set:
            raise ValueError("`budget` is for the named conditions. For your own, set `epochs`, `steps` or `words`")
        ablation_keys = {"seed", *AblateSettings.model_fields.keys() - PretrainSettings.model_fields.keys()}
        for name in self.conditions:
            misplaced = ablation_keys & self.get_overrides(name).keys()
            if misplaced:
                raise ValueError(f"`{min(misplaced)}` is the same for all conditions. Move it above the first of them")
            try:
                self.build_pretrain_settings(name, self.seed)
            except InputError as error:
                raise ValueError(f"in the condition {name}: {str(error).rstrip('.')}") from None
        return self
