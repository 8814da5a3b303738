"""The report's methods section: the model, inference settings, software versions and the fit's notes."""

from collections.abc import Iterator

from ccttools.posterior.draws import get_full_group
from ccttools.report.blocks import Block, Collapsible, Listing
from ccttools.report.tables import Table
from ccttools.tables.accessors import PosteriorTables


def build_methods_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    record, sizes, model = fit.record, get_full_group(fit.idata).sizes, fit.model
    components = ", ".join(type(component).__name__ for component in model.components)
    if record.method == "advi":
        inference = f"approximated by variational inference, from which {sizes['draw']:,} draws were taken"
    else:
        inference = (
            f"sampled with the No-U-Turn Sampler: {sizes['chain']} chains of {sizes['draw']:,} draws, each after "
            f"{record.settings['tune']} warm-up steps, with target acceptance {record.settings['target_accept']}"
        )
    versions = ", ".join(f"{name} {number}" for name, number in record.versions.items())
    yield (
        f"The data ({fit.ratings.summary}) were analysed with a Bayesian "
        f"{model.response.title} and the components {components}; its equations and priors follow. The "
        f"posterior was {inference} (seed {record.seed}). {record.verdict} Estimates are posterior means, with "
        f"equal-tailed {ci_prob:.0%} credible intervals. Software: {versions}."
    )
    yield from record.notes
    yield Listing(record.description)
    if len(population := fit.population(ci_prob=ci_prob).drop(columns="caveat", errors="ignore")):
        yield Collapsible(
            "Population parameters, for specialists", [Table.from_frame("Population parameters", population)]
        )
