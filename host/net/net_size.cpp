#include "host/net/net_size.hpp"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "host/core/limits.hpp"
#include "opdock/error.hpp"
#include "opdock/net.pb.h"

namespace opdock::host {
namespace {

namespace protobuf = google::protobuf;

struct Tally {
  int64_t operators = 0;
  int64_t parts = 0;

  void add(bool is_operator) {
    operators += is_operator ? 1 : 0;
    require(operators <= kMaxOperatorsPerNet, "the net has more operators than the limit of ",
            kMaxOperatorsPerNet);
    require(++parts <= kMaxPartsPerNet,
            "the net has more operators, attributes and names than the limit of ", kMaxPartsPerNet);
  }
};

// Most of an init net is runs of floats, each after the same tag of one byte. Striding over them
// saves a tenth of the time that reading such a net takes.
void skip_floats(protozero::pbf_reader& message) {
  const uint32_t tag = message.tag_and_type();
  message.skip();
  std::string_view rest(message.data().data(), message.length());
  while (tag < 0x80 && rest.size() >= 5 && rest.front() == static_cast<char>(tag))
    rest.remove_prefix(5);
  message = {rest.data(), rest.size()};
}

void count_fields(protozero::pbf_reader message, const protobuf::Descriptor& type, int depth,
                  Tally& tally) {
  using protozero::pbf_wire_type;
  while (message.next()) {
    if (!message.has_wire_type(pbf_wire_type::length_delimited)) {
      message.has_wire_type(pbf_wire_type::fixed32) ? skip_floats(message) : message.skip();
      continue;
    }
    const auto number = static_cast<int>(message.tag());
    const protozero::pbf_reader contents = message.get_message();
    tally.add(depth == 0 && number == wire::NetDef::kOpFieldNumber);
    const protobuf::FieldDescriptor* field = type.FindFieldByNumber(number);
    if (field != nullptr && field->message_type() != nullptr && depth < kMaxJsonDepth) {
      count_fields(contents, *field->message_type(), depth + 1, tally);
    }
  }
}

}  // namespace

bool check_binary_net_size(std::string_view bytes) {
  // A part takes two bytes or more, so most files need no look.
  if (std::ssize(bytes) <= 2 * kMaxOperatorsPerNet) return true;
  Tally tally;
  try {
    count_fields({bytes.data(), bytes.size()}, *wire::NetDef::descriptor(), 0, tally);
    return true;
  } catch (const protozero::exception&) {
    return false;
  }
}

void check_text_net_size(std::string_view text) {
  Tally tally;
  int64_t depth = 0;
  char last_letter = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (c == '"' || c == '\'') {
      tally.add(false);
      for (++at; at < text.size() && text[at] != c; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (c == '{' || c == '<') {
      tally.add(depth++ == 0 && last_letter == 'p');  // of a net's fields, only "op" ends so
    } else if (c == '}' || c == '>') {
      --depth;
    } else if (c >= 'a' && c <= 'z' && depth == 0) {
      last_letter = c;
    }
  }
}

}  // namespace opdock::host
