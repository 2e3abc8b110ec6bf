#include "worker/check/ask_why.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "protocol/auth.hpp"
#include "protocol/wire.hpp"
#include "worker/runtime/control_link.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {

message::Explanation ask_why(const Settings& settings, const BoxName& box, uint32_t measure_ms) {
  const message::Join& own = settings.join;
  ControlLink link(BoxAddress(box).latest());
  const Time deadline = clock_now() + measure_ms * 1ms + kSilenceLimit;
  for (bool is_open = true; is_open && clock_now() < deadline;) {
    pollfd readable{.fd = link.descriptor(), .events = POLLIN};
    poll(&readable, 1, 100);
    std::vector<Message> received;
    is_open = link.receive(received);
    for (const Message& message : received) {
      if (const auto* answer = std::get_if<message::Explanation>(&message)) return *answer;
      if (const auto* failure = std::get_if<Failure>(&message)) throw WorkerError(*failure);
      if (const auto* challenge = std::get_if<message::Challenge>(&message)) {
        const std::string proof =
            settings.token.empty() ? "" : prove_token(settings.token, challenge->nonce, own.tenant);
        link.add(message::Why{kProtocolVersion, own.tenant, own.job, measure_ms, proof});
      }
    }
    link.flush();
  }
  if (!link.error().empty()) {
    throw WorkerError(Status::unreachable,
                      fmt::format("cannot reach the box at {}: {}: check that sumboxd is running, "
                                  "and that SUMBOX_ADDR is its control.listen",
                                  box.text(), link.error()));
  }
  throw WorkerError(
      Status::box_lost,
      fmt::format("{} gave no answer: check that SUMBOX_ADDR is the control.listen of "
                  "a sumboxd that is running",
                  box.text()));
}

}  // namespace sumbox
