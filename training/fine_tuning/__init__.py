"""The stage that applies P-CSS and Cube to a trained model."""
