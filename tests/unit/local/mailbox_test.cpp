#include "worker/runtime/mailbox.hpp"

#include <doctest/doctest.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <system_error>

#include "worker/core/local/shared_ring.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/shared_memory.hpp"

namespace sumbox {
namespace {

Mailbox::Files some_files() { return {Descriptor(eventfd(0, 0)), Descriptor(eventfd(0, 0))}; }

TEST_CASE("a ring that is passed on is shared, and rings once all members have passed a step") {
  const size_t bytes = SharedRing::bytes_for(2, 4096);
  SharedMemory sender;
  SharedMemory recipient;
  sender.share({bytes, {sender.introduce("gpu01").mailbox, recipient.introduce("gpu01").mailbox}});
  SharedRing first(sender.map(bytes), 2, 4096);
  SharedRing second(recipient.map(bytes), 2, 4096);

  first.result(3)[0] = std::byte{42};
  CHECK(second.result(3 + SharedRing::kDepth)[0] == std::byte{42});

  CHECK_FALSE(first.publish(SharedRing::Step::staged, 0, 2));
  CHECK(second.publish(SharedRing::Step::staged, 1, 1));
  CHECK(first.passed(SharedRing::Step::staged) == 1);
  CHECK(first.passed(SharedRing::Step::reduced) == 0);

  eventfd_t rings = 0;
  CHECK(eventfd_read(sender.doorbell(), &rings) != 0);
  recipient.ring();
  CHECK(eventfd_read(sender.doorbell(), &rings) == 0);
}

TEST_CASE("memory of another size than this rank expects is refused, and not mapped") {
  SharedMemory memory;
  memory.share({4096, {memory.introduce("gpu01").mailbox}});
  CHECK_THROWS_WITH(memory.map(8192), doctest::Contains("disagree"));
}

TEST_CASE("files that come without the password are dropped") {
  const Mailbox sender;
  const Mailbox recipient;
  const Mailbox::Files files = some_files();
  const MailboxAddress guess{recipient.address().name, fresh_nonce()};
  sender.send(guess, files);
  CHECK_THROWS_AS(recipient.take(), WorkerError);

  sender.send(guess, files);
  sender.send(recipient.address(), files);
  CHECK(recipient.take().memory.get() >= 0);
}

TEST_CASE("a rank that has no descriptors for the files says so, and blames no other") {
  const Mailbox mailbox;
  mailbox.send(mailbox.address(), some_files());
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit none{0, usual.rlim_max};
  // UBSan needs descriptors the first time that it checks a type, so none is new while there are
  // none.
  REQUIRE_FALSE(std::generic_category().message(EMFILE).empty());
  const auto take_without_descriptors = [&] {
    setrlimit(RLIMIT_NOFILE, &none);
    try {
      mailbox.take();
    } catch (...) {
      setrlimit(RLIMIT_NOFILE, &usual);
      throw;
    }
    setrlimit(RLIMIT_NOFILE, &usual);
  };
  CHECK_THROWS_WITH(take_without_descriptors(),
                    doctest::Contains("this process is out of descriptors"));
}

}  // namespace
}  // namespace sumbox
