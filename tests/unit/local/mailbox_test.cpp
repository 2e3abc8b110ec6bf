#include "worker/runtime/local/mailbox.hpp"

#include <doctest/doctest.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <system_error>

#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

TEST_CASE("a ring that is passed on is shared, and rings once all members have passed a step") {
  const Mailbox sender;
  const Mailbox recipient;
  SharedRing::Files files = SharedRing::make_files(2);
  sender.send(recipient.address(), files);
  SharedRing first(std::move(files), 2, 0);
  SharedRing second(recipient.take(), 2, 1);

  *first.result(3) = std::byte{42};
  CHECK(*second.result(3 + SharedRing::kDepth) == std::byte{42});

  eventfd_t rings = 0;
  first.publish(SharedRing::Step::staged, 2);
  CHECK(eventfd_read(second.doorbell(), &rings) != 0);
  second.publish(SharedRing::Step::staged, 1);
  CHECK(eventfd_read(first.doorbell(), &rings) == 0);
  CHECK(first.passed(SharedRing::Step::staged) == 1);
  CHECK(first.passed(SharedRing::Step::reduced) == 0);
}

TEST_CASE("files that come without the password are dropped") {
  const Mailbox sender;
  const Mailbox recipient;
  const SharedRing::Files files = SharedRing::make_files(2);
  const Mailbox::Address guess{recipient.address().name, fresh_nonce()};
  sender.send(guess, files);
  CHECK_THROWS_AS(recipient.take(), WorkerError);

  sender.send(guess, files);
  sender.send(recipient.address(), files);
  CHECK(recipient.take().memory.get() >= 0);
}

TEST_CASE("a rank that has no descriptors for the files says so, and blames no other") {
  const Mailbox mailbox;
  mailbox.send(mailbox.address(), SharedRing::make_files(2));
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
