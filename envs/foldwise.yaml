# Everything that the workflow needs but foldwise itself; see docs/installation.md.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.14,<3.15  # h5py has no wheel for 3.15
  - pip
  # conda-forge's numpy, pandas, anndata and scikit-learn are older than foldwise requires.
  - pip:
      - anndata>=0.14
      - chardet>=7.9
      - h5py>=3.16
      - jinja2>=3.1
      - matplotlib>=3.11
      - numpy>=2.6
      - openpyxl>=3.1
      - pandas>=3.1
      - psutil>=7.2
      - pyarrow>=27.0
      - pydantic>=2.14
      - python-calamine>=0.12
      - pyyaml>=6.0
      - rich>=15.0
      - scikit-learn>=1.10
      - scipy>=1.18
      - snakemake>=9.27,<10
