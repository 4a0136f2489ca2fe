"""Parameter types. A type defines its constraint, its prior density and its prior draws."""
