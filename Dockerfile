FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/apple \
    && /opt/apple/bin/pip install --no-cache-dir --constraint /source/constraints.txt \
        '/source[postgres,s3]'

FROM python:3.11-slim-bookworm
# The CPU's trainer is compiled at its first use, and LightGBM needs OpenMP.
# A new volume takes the owner of the folder that it covers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libgomp1 \
    && rm -r /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 apple \
    && install -d -o apple -g apple -m 700 /srv/apple /srv/keys /srv/journal
COPY --from=build /opt/apple /opt/apple
ENV PATH=/opt/apple/bin:$PATH APPLE_HOME=/srv/apple
USER apple
EXPOSE 8000 9092
ENTRYPOINT ["apple"]
CMD ["serve", "--host", "0.0.0.0"]
