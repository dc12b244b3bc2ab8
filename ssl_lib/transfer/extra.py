"""The library that the `transfer` extra installs, for run-length masks and COCO's scores."""

from types import ModuleType

from ssl_lib.errors import InputError


def coco_library() -> ModuleType:
    try:
        import faster_coco_eval
    except ImportError as error:
        raise InputError(
            f"Finding objects in this data set needs ssl-sweep's `transfer` extra ({error}). "
            "Install it with: pip install 'faster-coco-eval>=1.8,<2'"
        ) from None
    return faster_coco_eval
