"""From chunks to LLRs and decisions. Pure: no I/O, threads or clocks.

Array shapes here and in `edgeid.embedding` use these symbols:
    C  Gaussians           D  feature size     A  features that align a frame to the Gaussians
    R  embedding size      K  projected size   N  enrolled speakers
"""
