# In this folder: conda env create -f environment.yml && conda activate attention-lab && attnlab start
name: attention-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - pytorch>=2.11
  - jupyterlab>=4.4
  - pip
  - pip:
      - nbgrader==0.9.6
      - -e .[dev]
