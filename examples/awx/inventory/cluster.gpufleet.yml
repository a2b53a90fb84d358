---
# The credential "YARN cluster" gives the address, the keytab and the CA.
plugin: gpufleet.yarn.cluster
