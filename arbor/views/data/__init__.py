"""What every view says of a study, as data and as phrases."""
