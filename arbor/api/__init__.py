"""The Python API, which drives a study with ordinary calls. `import arbor` offers its names."""
