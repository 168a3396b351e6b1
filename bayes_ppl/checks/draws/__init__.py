"""The draws test: do a sampler's chains come from a known distribution?"""
