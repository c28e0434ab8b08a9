"""Stock models that P-CSS and Cube are compared on."""
