FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/rnmf UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --system --uid 10001 --create-home --home-dir /var/lib/rnmf rnmf \
    && install --directory --owner rnmf /var/cache/rnmf
COPY --from=build /opt/rnmf /opt/rnmf
# Kernels are compiled on first use, for the CPU that runs them.
ENV PATH=/opt/rnmf/bin:$PATH RNMF_DATA_DIR=/var/lib/rnmf NUMBA_CACHE_DIR=/var/cache/rnmf
USER rnmf
WORKDIR /var/lib/rnmf
VOLUME /var/lib/rnmf
EXPOSE 8000
CMD ["rnmf", "serve", "--host", "0.0.0.0"]
