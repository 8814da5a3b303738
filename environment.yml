name: ccttools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - .  # or .[dask], to run studies on a cluster
