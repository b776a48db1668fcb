"""The routes for operators: probes, `/info` and `/metrics`."""

import asyncio
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ...core.exceptions import AuthenticationError, UnavailableError
from .. import schemas
from ..auth import authenticate_request, get_service
from ..errors import build_error_responses

router = APIRouter(tags=["Operations"])
PROBE_RESPONSES = build_error_responses(UnavailableError)


@router.get("/v2/health/live", name="check_v2_liveness", responses=PROBE_RESPONSES)
@router.get("/health/live", responses=PROBE_RESPONSES)
async def check_liveness(request: Request) -> schemas.LivenessResponse:
    """Fails when the engine has failed or stalled, and the process should be restarted."""
    if not get_service(request.scope).batcher.alive:
        raise UnavailableError
    return schemas.LivenessResponse()


@router.get("/v2/health/ready", name="check_v2_readiness", responses=PROBE_RESPONSES)
@router.get("/health", name="check_health", responses=PROBE_RESPONSES)
@router.get("/health/ready", responses=PROBE_RESPONSES)
async def check_readiness(request: Request) -> schemas.ReadinessResponse:
    """Fails when the server should get no traffic: it is not live, or it is shutting down."""
    await check_liveness(request)
    if get_service(request.scope).is_stopping:
        raise UnavailableError
    return schemas.ReadinessResponse()


@router.get("/info", responses=build_error_responses(AuthenticationError))
async def get_info(request: Request) -> schemas.InfoResponse:
    """The model, its device and engine, and the limits."""
    service = authenticate_request(request.scope)
    predictor = service.reloader.predictor
    return schemas.InfoResponse(
        model=predictor.id,
        version=version("starcast"),
        device=predictor.engine.device,
        engine=predictor.engine.name,
        threads=predictor.threads,
        network=predictor.metadata.shape,
        words=predictor.vocab_size,
        star_mix=predictor.star_mix.tolist(),
        training=predictor.metadata.training,
        limits=service.settings.limits | {"max_batch_chars": service.batch_chars},
    )


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request) -> Response:
    """Prometheus metrics, summed over the workers."""
    metrics = get_service(request.scope).metrics
    metrics.flush()
    content = await asyncio.to_thread(generate_latest, metrics)
    return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)
