"""A host with no token that joins a job's multicast address, and sends back what it makes of that.

outsider.py OWN_ADDRESS MULTICAST_ADDRESS BOX_PORT_ADDRESS SECONDS prints each result's payload in
hex. Its forgeries bear the box's source address, and go to the job's multicast address.
"""

import socket
import struct
import sys
import time

own, multicast, box, seconds = sys.argv[1:]
listener = socket.socket(type=socket.SOCK_DGRAM)
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
listener.bind((multicast, 7400))
membership = socket.inet_aton(multicast) + socket.inet_aton(own)
listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
listener.settimeout(0.1)

sender = socket.socket(type=socket.SOCK_DGRAM)
sender.setsockopt(socket.IPPROTO_IP, socket.IP_TRANSPARENT, 1)
sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(own))
sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
sender.bind((box, 7400))
print("listening", file=sys.stderr, flush=True)

forgeries = []
end = time.monotonic() + float(seconds)
while time.monotonic() < end:
    for forgery in forgeries:
        sender.sendto(forgery, (multicast, 7400))
    try:
        packet = bytearray(listener.recv(65536))
    except TimeoutError:
        continue
    if packet[1] & 15 != 2 or len(packet) == 64:
        continue
    print(packet[64:].hex(), flush=True)
    # As the result of the next collective, which the box has yet to send: whole, and as all zeros.
    struct.pack_into("<Q", packet, 16, struct.unpack_from("<Q", packet, 16)[0] + 1)
    struct.pack_into("<H", packet, 40, struct.unpack_from("<H", packet, 40)[0] + 1)
    forgeries = [packet, packet[:64]]
