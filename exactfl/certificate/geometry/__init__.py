"""One class for each kind of set."""

from __future__ import annotations

from exactfl.certificate.format.description import SetDescription
from exactfl.certificate.geometry.ball import BallGeometry
from exactfl.certificate.geometry.base import Geometry
from exactfl.certificate.geometry.facets import FacetGeometry
from exactfl.certificate.geometry.factor import FactorGeometry
from exactfl.certificate.geometry.finite import FiniteGeometry
from exactfl.certificate.geometry.metric import MetricGeometry
from exactfl.certificate.geometry.vertices import VertexGeometry

GEOMETRIES: dict[str, type[Geometry]] = {
    "facets": FacetGeometry,
    "vertices": VertexGeometry,
    "factor": FactorGeometry,
    "ball": BallGeometry,
    "metric": MetricGeometry,
    "finite": FiniteGeometry,
}


def geometry_of(description: SetDescription) -> Geometry:
    return GEOMETRIES[description.kind](description)
