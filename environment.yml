# The build takes Eigen from conda-forge, and the C++ tests doctest. pip supplies the rest.
name: fastsgd
channels:
  - conda-forge
dependencies:
  - doctest
  - eigen>=3.4,<6
  - python=3.14
  - pip
