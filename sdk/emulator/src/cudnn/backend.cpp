// The descriptors of the graph API. One that is given to another is copied.
#include "backend.hpp"

#include <stdexcept>

namespace {

using namespace opdock::emulator;

BackendPart& part_at(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<BackendPart*>(descriptor);
}

const BackendPart& graph_of_plan(const BackendPart& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
      .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
}

template <class Call>
cudnnStatus_t if_complete(const Call& call) {
  try {
    return call();
  } catch (const std::out_of_range&) {
    return CUDNN_STATUS_BAD_PARAM;
  }
}

int64_t number_at(cudnnBackendAttributeType_t type, const void* values, int64_t i) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN: return static_cast<const bool*>(values)[i] ? 1 : 0;
    case CUDNN_TYPE_FLOAT: return static_cast<int64_t>(static_cast<const float*>(values)[i]);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return static_cast<const int64_t*>(values)[i];
    default: return static_cast<const int*>(values)[i];
  }
}

}  // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new BackendPart{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return destroy(&part_at(descriptor));
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  BackendPart& part = part_at(descriptor);
  if (part.is_final) return CUDNN_STATUS_BAD_PARAM;
  for (int64_t i = 0; i < count; ++i) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      part.numbers[name].push_back(number_at(type, values, i));
    } else if (!part.parts[name]
                    .emplace_back(part_at(static_cast<void* const*>(values)[i]))
                    .is_final) {
      return CUDNN_STATUS_BAD_PARAM;
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  BackendPart& part = part_at(descriptor);
  const cudnnStatus_t status = if_complete([&] {
    if (part.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) return check_graph(part);
    if (part.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
    if (part.number(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == 0) return CUDNN_STATUS_BAD_PARAM;
    part.engine = part.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
    return check_support(graph_of_plan(part), part.engine);
  });
  part.is_final = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room,
                                       int64_t* count, void* values) {
  const BackendPart& part = part_at(descriptor);
  if (!part.is_final) return CUDNN_STATUS_BAD_PARAM;
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) *count = static_cast<int>(Engine::count);
    for (int64_t i = 0; i < std::min(room, *count); ++i) {
      BackendPart& result = part_at(static_cast<void**>(values)[i]);
      result = {
          result.type, true, {}, part.parts, *count == 1 ? part.engine : static_cast<Engine>(i)};
    }
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *count = part.engine == Engine::plain ? 0 : 1;
    *static_cast<cudnnBackendNumericalNote_t*>(values) = part.engine == Engine::unrepeatable
                                                             ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                             : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(values) = workspace_of(graph_of_plan(part));
  } else {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  if (!part_at(plan).is_final || !part_at(pack).is_final) return CUDNN_STATUS_BAD_PARAM;
  return if_complete([&] {
    return run_graph(handle, graph_of_plan(part_at(plan)), part_at(plan).engine, part_at(pack));
  });
}
