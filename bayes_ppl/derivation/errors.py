"""Why a posterior was not derived."""

from __future__ import annotations

from bayes_ppl.errors import InputError


class DeriveError(InputError):
    """The model is beyond ``derive``, or has no posterior; the message says what was found."""

    #: Whether the density's integral is infinite, so that no method can give a posterior.
    improper = False


class ImproperError(DeriveError):
    """The density does not fall off fast enough to have a finite integral."""

    improper = True


class TooMuchWorkError(DeriveError):
    """The density would have to be evaluated too many times."""
