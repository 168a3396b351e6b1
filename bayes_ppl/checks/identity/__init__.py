"""The density identity: is a formula the posterior of a model, and if not, where is it off?"""
