"""moto's S3 on an inherited loopback socket. It takes one request at a time, so conditional writes are atomic."""

import logging
import sys
import threading

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

if __name__ == "__main__":
    logging.disable(logging.INFO)
    s3, turn = create_backend_app("s3"), threading.Lock()

    def in_turn(environ, start_response):
        with turn:
            return list(s3(environ, start_response))

    make_server("127.0.0.1", 0, in_turn, threaded=True, fd=int(sys.argv[1])).serve_forever()
