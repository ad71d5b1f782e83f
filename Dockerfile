FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/treestill UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-default-groups --no-install-project
COPY core core
COPY service service
COPY migrations migrations
RUN uv sync --frozen --no-default-groups --no-editable

FROM python:3.11-slim
# Any other user id can run it too, as OpenShift and `docker run --user` do.
RUN useradd --create-home --uid 10001 treestill && chmod 755 /home/treestill \
    && install --directory --owner treestill --mode 777 /data
COPY --from=build /opt/treestill /opt/treestill
# Compiled kernels are kept per processor model. Naming a generic one lets any machine use those in the image.
ENV PATH=/opt/treestill/bin:$PATH \
    NUMBA_CACHE_DIR=/home/treestill/kernels \
    NUMBA_CPU_NAME=generic \
    TREESTILL_DATA_DIR=/data \
    TREESTILL_HOST=0.0.0.0
USER 10001
WORKDIR /home/treestill
RUN python -m treestill_service._app.warm_up
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["treestill"]
CMD ["serve"]
