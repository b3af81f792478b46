#include "kernels/support/index_errors.hpp"

#include <map>

#include "tilewright/detail/fork.hpp"

namespace tilewright::detail {
namespace {

struct ErrorMessage {
  std::string operation;
  std::string index;
  std::string reason;

  std::string text(std::string_view why) const {
    return std::string(index).append("[{}] is {}, but ").append(why);
  }
};

class ErrorMessages {
 public:
  ErrorId number(std::string_view operation, std::string_view index, std::string_view reason) {
    const std::lock_guard lock(mutex_);
    if (const auto found = numbers_.find(std::tuple(operation, index, reason)); found != numbers_.end())
      return found->second;
    all_.push_back({std::string(operation), std::string(index), std::string(reason)});
    return numbers_[Key(operation, index, reason)] = static_cast<ErrorId>(all_.size());
  }

  ErrorMessage at(ErrorId error_id) {
    const std::lock_guard lock(mutex_);
    return all_.at(static_cast<size_t>(error_id) - 1);
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;

  ForkSafeMutex mutex_;
  std::map<Key, ErrorId, std::less<>> numbers_;
  std::vector<ErrorMessage> all_;
};

ErrorMessages& error_messages() {
  static ErrorMessages instance;
  return instance;
}

}  // namespace

ErrorId error_id_of(const Call& call, std::string_view index, const Limit& limit) {
  return error_messages().number(call.name(), index, limit.reason);
}

tl::Tile<bool, 1> are_bad_indices(const Indices& index, const tl::Tile<int64_t, 1>& entry,
                                  const tl::Scalar<int64_t>& limit) {
  auto value = tl::load(index(entry));
  return entry < index.size(0) && (value < 0 || value >= limit);
}

tl::Tile<bool, 1> are_bad_pointers(const Indices& ptr, const tl::Tile<int64_t, 1>& entry,
                                   const tl::Scalar<int64_t>& limit) {
  auto value = tl::load(ptr(entry));
  return entry < ptr.size(0) && (value < tl::load(ptr(entry - 1)) || value < 0 || value > limit);
}

void expect_indices(ErrorId error_id, const Indices& index, const tl::Tile<int64_t, 1>& entry,
                    const tl::Scalar<int64_t>& limit) {
  const ErrorMessage message = error_messages().at(error_id);
  tl::report_as(message.operation);
  tl::check(!are_bad_indices(index, entry, limit), message.text(message.reason), entry,
            tl::load(index(entry)), limit);
}

void expect_pointers(ErrorId error_id, const Indices& ptr, const tl::Tile<int64_t, 1>& entry,
                     const tl::Scalar<int64_t>& limit) {
  const ErrorMessage message = error_messages().at(error_id);
  auto value = tl::load(ptr(entry));
  auto before = tl::load(ptr(entry - 1));
  auto absent = entry >= ptr.size(0);
  tl::report_as(message.operation);
  tl::check(absent || (value >= 0 && value <= limit), message.text(message.reason), entry, value, limit);
  tl::check(absent || value >= before || value < 0 || before > limit, message.text("must not fall from {}"),
            entry, value, before);
}

}  // namespace tilewright::detail
