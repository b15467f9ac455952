"""Many tables, or many resamples of one."""
