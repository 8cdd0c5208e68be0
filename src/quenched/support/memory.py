"""How much memory there is, so that work which cannot fit is refused before it starts."""

from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> float:
    """Bytes that can be allocated without swapping, within the container's limit if there is one."""
    import psutil

    available = float(psutil.virtual_memory().available)
    try:
        return min(available, float(_CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):
        return available


def readable_bytes(count: float) -> str:
    """A number of bytes in kB, MB, GB or TB."""
    unit, name = next((u for u in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")) if count >= u[0]), (1e3, "kB"))
    return f"{count / unit:.3g} {name}"
