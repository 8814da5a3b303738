"""Response distributions and the kernels behind them."""

from ccttools.likelihood.cache_integrity import install_cache_checksums

install_cache_checksums()
