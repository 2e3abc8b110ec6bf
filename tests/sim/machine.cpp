#include "tests/sim/machine.hpp"

namespace sumbox::sim {

Machine::Machine(const Scenario& scenario, uint32_t index, Scheduler& scheduler, Network& network,
                 Random& random)
    : scenario_(scenario),
      index_(index),
      scheduler_(scheduler),
      network_(network),
      random_(random) {
  for (uint32_t port = 0; port < scenario.ports; ++port) {
    network.attach(address_of_port(port, index), scenario.port_rate_of(index), std::nullopt,
                   [this, port](const Packet& packet) {
                     boxes_.back().on_packet(port, packet);
                     if (header_of(packet).type == PacketType::contribution)
                       count(Strike::kPackets);
                   });
  }
  if (const std::optional<Outage>& outage = scenario.port_outage; outage && index == 0) {
    const Ipv4 port = address_of_port(outage->index);
    scheduler.after(outage->from, [&network, port] { network.cut(port); });
    scheduler.after(outage->until, [&network, port] { network.cut(port, false); });
  }
  std::ranges::copy_if(scenario.strikes, std::back_inserter(strikes_),
                       [&](const Strike& each) { return each.box == index; });
  start_box();
  arm_next();
}

void Machine::start_box() { boxes_.emplace_back(scenario_, index_, scheduler_, network_, random_); }

std::shared_ptr<Connection> Machine::connect(uint32_t rank, Ipv4 address, Reader reader) {
  Connection& connection = *connections_.emplace_back(std::make_shared<Connection>());
  const auto is_cut = [this, rank, &connection] {
    return connection.is_severed || (cut_from_ >> rank % 64 & 1) != 0;
  };
  connection.to_rank = std::make_shared<Pipe>(scheduler_, is_cut, std::move(reader));
  // The first that it carries stands for the handshake.
  SimulatedBox* box = nullptr;
  connection.to_box = std::make_shared<Pipe>(
      scheduler_, is_cut,
      [this, address, &connection, box, id = ConnectionId{0}](const auto& message) mutable {
        if (box != nullptr) {
          box->receive(id, message, connection.was_reset);
          if (message) count(message->index());
        } else if (!boxes_.back().is_alive()) {
          connection.was_refused = true;
          connection.to_rank->write(nullptr);
        } else if (!connection.is_abandoned && !connection.was_refused) {
          box = &boxes_.back();
          id = box->accept(address, connection.to_rank);
        }
      });
  connection.to_box->write(line_of({}));
  return connections_.back();
}

void Machine::arm_next() {
  if (strikes_.empty()) return;
  scheduler_.after(strikes_.front().after, [this] {
    is_armed_ = true;
    if (strikes_.front().count == 0) strike();
  });
}

void Machine::count(size_t what) {
  if (is_armed_ && strikes_.front().counts == what && --strikes_.front().count == 0) strike();
}

void Machine::strike() {
  is_armed_ = false;
  struck_.push_back({strikes_.front(), scheduler_.elapsed()});
  const Strike& now = strikes_.front();
  switch (now.kind) {
    case Strike::Kind::kill:
      boxes_.back().kill(now.last_words);
      break;
    case Strike::Kind::stop:
      boxes_.back().stop();
      break;
    case Strike::Kind::cut:
      set_cut(now.ranks);
      break;
    case Strike::Kind::drain:
      boxes_.back().set_draining(true);
  }
  if (now.lasts != Strike::kForGood) scheduler_.after(now.lasts, [this] { heal(); });
}

void Machine::heal() {
  if (!boxes_.back().is_alive()) start_box();
  boxes_.back().set_draining(false);
  set_cut(0);
  for (const auto& connection : connections_) {  // whenever TCP next tries
    connection->to_box->retry_after(random_.up_to(400ms));
    connection->to_rank->retry_after(random_.up_to(400ms));
  }
  strikes_.pop_front();
  arm_next();
}

void Machine::set_cut(uint64_t ranks) {
  cut_from_ = ranks;
  for (uint32_t port = 0; port < scenario_.ports; ++port)
    network_.cut_from(address_of_port(port, index_), ranks);
}

WindowCounts Machine::windows() const {
  WindowCounts counts;
  for (const SimulatedBox& box : boxes_) counts += box.windows();
  return counts;
}

std::vector<std::string> Machine::faults() const {
  std::vector<std::string> faults;
  for (const SimulatedBox& box : boxes_)
    std::ranges::copy(box.faults(), std::back_inserter(faults));
  return faults;
}

}  // namespace sumbox::sim
