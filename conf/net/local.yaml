# A shallow network on each subdomain, all fitted together. It refines the subdomains by itself.
_target_: pinnsweep.nets.local.Local
width: auto
activation: sin
