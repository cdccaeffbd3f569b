#include "host/registry/attribute_view.hpp"

#include <cmath>

#include "host/core/text.hpp"
#include "host/net/net_proto.hpp"
#include "host/net/tensor_attribute.hpp"
#include "opdock/error.hpp"

namespace opdock::host {
namespace {

opd_attribute_type element_of(opd_attribute_type type) {
  return type > OPD_ATTRIBUTE_NET ? type - OPD_ATTRIBUTE_NET : type;
}

}  // namespace

AttributeView::AttributeView(const Attribute& attribute, opd_attribute_type declared,
                             bool is_default) {
  abi_.struct_size = sizeof abi_;
  abi_.name = attribute.name.c_str();
  abi_.type = declared == OPD_ATTRIBUTE_ANY ? attribute.type : declared;
  abi_.is_default = is_default ? 1 : 0;
  abi_.count = std::ssize(attribute.ints) + std::ssize(attribute.floats) +
               std::ssize(attribute.strings) + std::ssize(attribute.nets);
  const auto require_type = [&](bool fits) {
    require(fits, "the attribute '", attribute.name, "' should be ",
            describe_attribute_type(declared), ", but is ",
            attribute.other_fields.empty() ? describe_attribute_type(attribute.type) : "a tensor");
  };
  if (declared == OPD_ATTRIBUTE_TENSOR) {
    require_type(!attribute.other_fields.empty());
    show_tensor(attribute);
    return;
  }
  const opd_attribute_type wanted = element_of(abi_.type);
  const opd_attribute_type given = element_of(attribute.type);
  require_type(attribute.other_fields.empty() && (wanted != abi_.type || abi_.count == 1));

  abi_.ints = attribute.ints.data();
  abi_.floats = attribute.floats.data();
  if (wanted == OPD_ATTRIBUTE_FLOAT && given == OPD_ATTRIBUTE_INT) {
    for (const int64_t value : attribute.ints) floats_.push_back(static_cast<float>(value));
    abi_.floats = floats_.data();
  } else if (wanted == OPD_ATTRIBUTE_INT && given == OPD_ATTRIBUTE_FLOAT) {
    for (const float value : attribute.floats) {
      require_type(std::trunc(value) == value);
      require(std::abs(value) < 0x1p24F, "the attribute '", attribute.name, "' has the float ",
              value, ", which may have lost digits: write it as an integer");
      ints_.push_back(static_cast<int64_t>(value));
    }
    abi_.ints = ints_.data();
  } else if (wanted == OPD_ATTRIBUTE_NET && given == OPD_ATTRIBUTE_STRING) {
    for (const std::string& text : attribute.strings) {
      located([&] { return concat("the attribute '", attribute.name, "'"); },
              [&] { parsed_.push_back(parse_text_net(text)); });
    }
  } else {
    require_type(wanted == given || abi_.count == 0);
  }
  for (const std::string& text : attribute.strings) {
    strings_.push_back(text.c_str());
    string_sizes_.push_back(text.size());
  }
  for (const Net& net : parsed_.empty() ? attribute.nets : parsed_) {
    nets_.push_back(reinterpret_cast<const opd_net*>(&net));
  }
  abi_.strings = strings_.data();
  abi_.string_sizes = string_sizes_.data();
  abi_.nets = nets_.data();
}

struct AttributeView::DecodedTensor {
  TensorAttribute contents;
  opd_value abi = sized<opd_value>();
};

void AttributeView::show_tensor(const Attribute& attribute) {
  const auto tensor = std::make_shared<DecodedTensor>();
  auto& [contents, view] = *tensor;
  contents = TensorAttribute::of(attribute);
  view.kind = OPD_TENSOR;
  view.dtype = static_cast<opd_dtype>(contents.dtype);
  view.rank = contents.shape.rank();
  view.shape = contents.shape.begin();
  view.count = contents.shape.count();
  view.data = view.buffer = contents.elements.data();
  view.device = "cpu";
  view.flags = OPD_VALUE_CONSTANT;
  abi_.count = 1;
  abi_.tensor = &view;
  tensor_ = tensor;
}

}  // namespace opdock::host
