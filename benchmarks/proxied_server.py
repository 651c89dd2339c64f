"""A cluster's application behind Serve's own proxy, on one private node."""

import argparse
import logging
import os
import signal

from serving import private_ray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--store", required=True)
    args = parser.parse_args()
    with private_ray.temporary_folder() as folder:
        os.environ.update(private_ray.prepare(folder))
        import ray  # which reads those variables
        from ray import serve

        from serving.lineup import ROLES
        from serving.split.app import build
        from serving.split.plan import INGRESS

        quiet = {"log_level": "WARNING", "enable_access_log": False}
        scales = {name: {"max_replicas": 1, "num_cpus": 0} for name in (INGRESS, *ROLES)}
        with ray.init(logging_level=logging.ERROR, **private_ray.init_options(folder, split=True)):
            serve.start(http_options={"host": "127.0.0.1", "port": args.port}, logging_config=quiet)
            serve.run(build({"no_auth": True, "store": args.store} | scales), logging_config=quiet)
            signal.signal(signal.SIGTERM, lambda *_: None)  # Ray's handler prints a stack
            signal.pause()


if __name__ == "__main__":
    main()
