"""What the decoder is trained to write: the reports, cleaned, or a consensus of them."""
