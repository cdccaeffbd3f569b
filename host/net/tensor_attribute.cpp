#include "host/net/tensor_attribute.hpp"

#include "host/core/abi_struct.hpp"
#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "opdock/net.pb.h"

namespace opdock::host {
namespace {

// Narrow numbers, and the bits of a float16, are stored as the low bytes of an int32.
template <class List>
void append_numbers(const List& numbers, TensorAttribute& tensor) {
  const auto width = static_cast<size_t>(size_of(tensor.dtype));
  for (const auto& number : numbers) {
    require(width <= sizeof number && (std::is_integral_v<typename List::value_type>
                                           ? !is_floating(tensor.dtype) || width == 2
                                           : is_floating(tensor.dtype) && width == sizeof number),
            "its elements are not of its dtype, ", tensor.dtype);
    tensor.elements.append(reinterpret_cast<const char*>(&number), width);
  }
}

TensorAttribute decode_tensor(const wire::TensorProto& message) {
  const auto* facts =
      std::ranges::find(kDTypes, int{message.data_type()}, &DTypeFacts::netdef_number);
  require(
      facts != std::end(kDTypes) && message.data_format() == 0 && message.unknown_fields().empty(),
      "its dtype or its format is not supported");
  TensorAttribute tensor{.dtype = facts->dtype};
  tensor.shape = given_shape(std::span(message.dims().data(), message.dims().size()));
  tensor.elements = message.raw_data() + message.byte_data();
  append_numbers(message.float_data(), tensor);
  append_numbers(message.double_data(), tensor);
  append_numbers(message.int32_data(), tensor);
  append_numbers(message.int64_data(), tensor);
  require(std::ssize(tensor.elements) == dim_product(tensor.shape.count(), size_of(tensor.dtype)),
          "it is ", tensor.dtype, tensor.shape, ", but has ", tensor.elements.size(), " bytes");
  if (tensor.dtype == DType::boolean) {
    for (char& element : tensor.elements) element = element != 0 ? 1 : 0;
  }
  return tensor;
}

}  // namespace

TensorAttribute TensorAttribute::of(const Attribute& attribute) {
  wire::Argument message;
  require(message.ParseFromString(attribute.other_fields) && message.has_t() &&
              message.tensors().empty() && message.qtensors().empty(),
          "the attribute '", attribute.name, "' holds something other than one tensor");
  return located([&] { return concat("the attribute '", attribute.name, "'"); },
                 [&] { return decode_tensor(message.t()); });
}

TensorAttribute TensorAttribute::from_abi(const opd_value* tensor) {
  const opd_value given = read_struct(tensor, "an attribute's tensor");
  require(given.kind == OPD_TENSOR && given.storage == OPD_DENSE,
          "an attribute's tensor must be dense");
  TensorAttribute copy{.dtype = static_cast<DType>(given.dtype)};
  copy.shape = given_shape(items(given.shape, given.rank));
  const auto bytes = items(static_cast<const char*>(given.data),
                           dim_product(copy.shape.count(), size_of(copy.dtype)));
  copy.elements.assign(bytes.begin(), bytes.end());
  return copy;
}

Attribute TensorAttribute::named(std::string name) const {
  const int number = netdef_number(dtype);
  require(number != 0 && wire::TensorProto::DataType_IsValid(number), "the attribute '", name,
          "' cannot hold ", dtype);
  require(std::ssize(elements) < kMaxNetFileSize / 2, "the attribute '", name,
          "' exceeds the limit of 1 GiB");
  wire::Argument message;
  wire::TensorProto& tensor = *message.mutable_t();
  tensor.set_data_type(static_cast<wire::TensorProto::DataType>(number));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(elements);
  return {.name = std::move(name), .other_fields = message.SerializeAsString()};
}

}  // namespace opdock::host
