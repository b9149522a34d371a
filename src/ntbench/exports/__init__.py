"""Attack sets made fit to publish, or to train on."""
