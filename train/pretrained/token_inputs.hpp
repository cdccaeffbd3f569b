// The inputs that language models take beside their ids, and pooling over their tokens.
#pragma once

#include "host/model/contents.hpp"

namespace opdock::train {

enum class Pool { none, mean, first, last };

// Adds operators to a net, whose blobs' names start with `stem`.
class TokenInputs {
 public:
  TokenInputs(host::Net& net, std::string stem) : net_(net), stem_(std::move(stem)) {}

  std::string add(const char* type, std::vector<std::string> inputs,
                  std::vector<host::Attribute> attributes = {});
  std::string cast(const std::string& blob, DType dtype);

  // Integers [N, T], and how many of each row count. Without lengths, all do.
  void set_ids(const std::string& ids, const std::string& lengths = "");
  void set_mask(const std::string& mask) { mask_ = mask; }
  // By the names that exporters give them. Empty for any other, and without ids.
  std::string derive(const host::Port& port);

  // From [N, T, ...], or for the mean also from images.
  std::string pooled(const std::string& blob, int rank, Pool pool);

 private:
  std::string list(std::vector<int64_t> numbers);
  std::string size(int64_t axis);
  std::string like_ids(const std::string& blob);
  std::string positions();
  std::string mask();
  std::string empty_cache(const host::ValueType& type);

  host::Net& net_;
  std::string stem_;
  int count_ = 0;
  std::string ids_;
  std::string lengths_;
  std::string mask_;
};

}  // namespace opdock::train
