"""Reports, comparisons and gates as data, computed from stored records only."""
