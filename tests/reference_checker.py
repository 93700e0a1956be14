"""The shipped reference checker, under the name by which the tests know it."""

from exactfl.certificate.reference import *  # noqa: F403
