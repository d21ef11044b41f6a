#include "transport/network/registration.hpp"

#include <string_view>

namespace rf {

ucs_memory_type_t ucx_memory_type(bool on_gpu) {
  if (!on_gpu) return UCS_MEMORY_TYPE_HOST;
  return gpu::runtime_name() == std::string_view("HIP") ? UCS_MEMORY_TYPE_ROCM
                                                        : UCS_MEMORY_TYPE_CUDA;
}

Registration::Registration(ucp_context_h context, std::span<std::byte> memory, bool on_gpu)
    : memory_(memory), on_gpu_(on_gpu) {
  if (context == nullptr) return;
  ucp_mem_map_params_t params{};
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.address = memory.data();
  params.length = memory.size();
  params.memory_type = ucx_memory_type(on_gpu);
  ucp_mem_h handle = nullptr;
  if (const ucs_status_t status = ucx().ucp_mem_map(context, &params, &handle); status != UCS_OK) {
    fail(rfSystemError, "UCX cannot register {} bytes for RDMA{}: {}", memory.size(),
         on_gpu ? "" : "; check `ulimit -l`", describe_ucx_status(status));
  }
  handle_.reset(handle, [context](ucp_mem_h owned) { ucx().ucp_mem_unmap(context, owned); });

  void* key = nullptr;
  size_t key_bytes = 0;
  check_ucx(ucx().ucp_rkey_pack(context, handle, &key, &key_bytes), "pack a remote key");
  const std::unique_ptr<void, void (*)(void*)> owner(key, ucx().ucp_rkey_buffer_release);
  packed_key_ = Writer()
                    .put(reinterpret_cast<uint64_t>(memory.data()))
                    .put(uint64_t{memory.size()})
                    .put(static_cast<uint8_t>(on_gpu))
                    .put_list(std::span(static_cast<std::byte*>(key), key_bytes))
                    .take();
}

Registration::Registration(std::span<std::byte> memory, std::shared_ptr<GpuCopier> copier)
    : memory_(memory), on_gpu_(true), copier_(std::move(copier)) {}

WindowKey::WindowKey(ucp_ep_h endpoint, std::span<const std::byte> packed) {
  Reader reader(packed);
  base = reader.get<uint64_t>();
  bytes = reader.get<uint64_t>();
  on_gpu = reader.get<uint8_t>() != 0;
  const auto key = reader.get_list<Bytes>();
  if (key.empty()) fail(rfRemoteError, "it sent an empty remote key");
  ucp_rkey_h unpacked = nullptr;
  check_ucx(ucx().ucp_ep_rkey_unpack(endpoint, key.data(), &unpacked), "use the peer's remote key");
  handle.reset(unpacked, ucx().ucp_rkey_destroy);
}

}  // namespace rf
