# The published settings: 480 temporal runs, and every pragmatic cell on COCO 2017. For a cluster.
# They are the defaults, which README.md in this folder lists, so nothing is set here.
{}
