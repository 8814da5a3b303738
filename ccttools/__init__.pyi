from .api.facades import Fit as Fit, Model as Model, load as load
from .api.presets import (
    crm as crm,
    dawid_skene as dawid_skene,
    extended_ltrm as extended_ltrm,
    gcm as gcm,
    grm as grm,
    ltrm as ltrm,
    make_rasch_model as make_rasch_model,
)
from .api.selection.default import default_model as default_model, fit as fit
from .checks import compare as compare
from .classical import classical_consensus as classical_consensus
from .components.common.difficulty import Difficulty as Difficulty
from .components.factors.factors import Factors as Factors
from .components.judges.judges import Judges as Judges
from .components.longitudinal.change import NoChange as NoChange
from .components.longitudinal.steps import Steps as Steps
from .components.longitudinal.timed_change import Drift as Drift, Trend as Trend
from .components.outcomes.outcome import Outcome as Outcome
from .components.raters.confusion import Confusion as Confusion
from .components.raters.construct_bias import ConstructBias as ConstructBias
from .components.raters.halo import Halo as Halo
from .components.raters.informants import Guessing as Guessing, Knowledge as Knowledge
from .components.raters.raters import (
    Competence as Competence,
    GroupBias as GroupBias,
    ItemBias as ItemBias,
    Scale as Scale,
    Shift as Shift,
)
from .components.responses.continuous import Continuous as Continuous
from .components.responses.copied import Copied as Copied
from .components.responses.known_ratings import KnownRatings as KnownRatings
from .components.responses.nominal import Condorcet as Condorcet, Nominal as Nominal
from .components.responses.ordinal import Ordinal as Ordinal
from .components.responses.partial_credit import PartialCredit as PartialCredit
from .components.responses.reconciled import Reconciled as Reconciled
from .components.terms import FixedEffect as FixedEffect, RandomEffect as RandomEffect
from .components.thresholds import (
    FixedThresholds as FixedThresholds,
    ItemThresholds as ItemThresholds,
    RaterThresholds as RaterThresholds,
    SharedThresholds as SharedThresholds,
)
from .components.truth.classes import Classes as Classes
from .components.truth.independent import Independent as Independent
from .components.truth.network import Network as Network
from .data import Ratings as Ratings
from .embedding.sampling import sample_pymc_model as sample_pymc_model
from .graph.component import (
    Component as Component,
    RaterEffect as RaterEffect,
    Thresholds as Thresholds,
    Truth as Truth,
)
from .graph.graph import Graph as Graph
from .graph.priors import Prior as Prior
from .graph.response import Response as Response
from .graph.terms import Term as Term
from .posterior.metadata import ConvergenceWarning as ConvergenceWarning
from .studies.assignment import assign_raters as assign_raters, joining_forms as joining_forms
from .studies.calibration import calibrate as calibrate
from .studies.cross_validation import cross_validate as cross_validate
from .studies.culture_count import choose_cultures as choose_cultures
from .studies.designs import complete_design as complete_design, sparse_design as sparse_design
from .studies.example_data import example_ward as example_ward
from .studies.grid import design_grid as design_grid
from .studies.planning import plan as plan
from .studies.study import run_study as run_study
from .studies.suggestion.suggest import suggest_ratings as suggest_ratings
from .studies.transformer import ScoreTransformer as ScoreTransformer
from .utils.errors import DataError as DataError, ModelError as ModelError
