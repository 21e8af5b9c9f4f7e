# Starts the serving image. numba reads its cache only from a folder that it can write to, so the
# compiled kernels are copied there. If that fails, nearkin compiles them as it loads a model.
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec nearkin "$@"
