#include "adapters/nccl/sockets/socket_net.hpp"

#include <cstring>

#include "adapters/nccl/errors.hpp"
#include "adapters/nccl/sockets/handshake.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox::nccl {
namespace {

std::span<const Device> socket_devices;

struct SocketHandle {
  Invitation invitation;
  Connector* connector = nullptr;  // the sender's, which NCCL keeps for it between calls
};
static_assert(sizeof(SocketHandle) <= kHandleBytes);

const Device& device_at(size_t index) {
  if (index >= socket_devices.size()) reject("NCCL asked for a NIC {} that is not there", index);
  return socket_devices[index];
}

Result count_interfaces(int* count) {
  *count = static_cast<int>(socket_devices.size());
  return Result::success;
}

Result describe_interface(int index, Properties* properties) {
  return guarded([&] {
    const Device& device = device_at(index);
    *properties = {.name = device.name.c_str(),
                   .pci_path = device.pci_path.empty() ? nullptr : device.pci_path.c_str(),
                   .guid = static_cast<uint64_t>(index),
                   .memory_kinds = kHostMemory,
                   .mbit_per_s = device.mbit_per_s,
                   .max_connections = 65536,
                   .max_grouped_receives = 1};
  });
}

Result listen_for_sender(int device, void* handle, void** listener) {
  return guarded([&] {
    auto listening = std::make_unique<Listener>(device_at(device));
    const SocketHandle own{listening->invitation()};
    std::memcpy(handle, &own, sizeof own);
    *listener = listening.release();
  });
}

Result connect_to_receiver(int /*device*/, void* bytes, void** sender, void** /*offload*/) {
  *sender = nullptr;
  return guarded([&] {
    SocketHandle handle;
    std::memcpy(&handle, bytes, sizeof handle);
    if (handle.invitation.magic != Invitation::kMagic) {
      reject(
          "another rank does not use this plugin's sockets: start every rank with sumbox-run, "
          "with the same release and settings, and see if it warned that it goes without the box");
    }
    std::unique_ptr<Connector> connector(std::exchange(handle.connector, nullptr));
    std::memcpy(bytes, &handle, sizeof handle);  // in case of a failure
    if (!connector) connector = std::make_unique<Connector>(handle.invitation);
    *sender = connector->connect().release();
    if (*sender == nullptr) handle.connector = connector.release();
    std::memcpy(bytes, &handle, sizeof handle);
  });
}

Result accept_sender(void* listener, void** receiver, void** /*offload*/) {
  *receiver = nullptr;
  return guarded([&] { *receiver = static_cast<Listener*>(listener)->accept().release(); });
}

Result register_nothing(void* /*connection*/, void* /*data*/, size_t /*bytes*/, int kind,
                        void** memory) {
  *memory = nullptr;
  return kind == kHostMemory ? Result::success : Result::invalid_usage;
}

Result send_message(void* sender, void* data, int bytes, int /*tag*/, void* /*memory*/,
                    void** request) {
  *request = static_cast<Connection*>(sender)->post(data, bytes);
  return Result::success;
}

Result receive_message(void* receiver, int count, void** data, int* bytes, int* /*tags*/,
                       void** /*memory*/, void** request) {
  if (count != 1) return Result::invalid_usage;
  *request = static_cast<Connection*>(receiver)->post(*data, *bytes);
  return Result::success;
}

Result test_message(void* opaque, int* is_done, int* bytes) {
  *is_done = 0;
  return guarded([&] {
    auto& request = *static_cast<Connection::Request*>(opaque);
    if (!request.connection->finish(request)) return;
    *is_done = 1;
    if (bytes != nullptr) *bytes = static_cast<int>(request.length);
  });
}

template <class Object>
Result destroy(void* object) {
  delete static_cast<Object*>(object);
  return Result::success;
}

}  // namespace

Net socket_net(std::span<const Device> devices) {
  socket_devices = devices;
  return {.devices = count_interfaces,
          .properties = describe_interface,
          .listen = listen_for_sender,
          .connect = connect_to_receiver,
          .accept = accept_sender,
          .register_memory = register_nothing,
          .deregister_memory = [](void*, void*) { return Result::success; },
          .send = send_message,
          .receive = receive_message,
          .test = test_message,
          .close_sender = destroy<Connection>,
          .close_receiver = destroy<Connection>,
          .close_listener = destroy<Listener>};
}

}  // namespace sumbox::nccl
