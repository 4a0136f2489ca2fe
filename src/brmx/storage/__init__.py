"""A fit as one netCDF file, with no pickle. docs/saving.md describes the format."""
