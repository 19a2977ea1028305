# micromamba create -f environment.yml && micromamba run -n graphcl graphcl dashboard
# The libraries come from pyproject.toml, which states their versions once.
name: graphcl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14  # PyG 2.8.1 cannot construct a layer under 3.15
  - pip
  - pip:
      - --editable .[cluster]
