// One transformer block of GPT-2 small, tensor-parallel in the style of Megatron-LM.
//
//   build/bin/meshfuse-check examples/gpt2_block.mlir
//
// The block is written as for one device: only the signature of @main has shardings. The first
// matrix of the attention and of the MLP is split by columns and the second by rows, so each of the
// two needs one all-reduce. The weights have the names and shapes of layer 0 in the
// model.safetensors of openai-community/gpt2, so that file serves as --inputs.
//
// gpt2_variant.py prints this program for other meshes, sizes and numbers of layers.

mf.mesh @mesh = <["tp"=2]>

#residual = #mf.sharding<@mesh, [{}, {}, {}]>
#whole = #mf.sharding<@mesh, [{}]>
#split = #mf.sharding<@mesh, [{"tp"}]>
#columns = #mf.sharding<@mesh, [{}, {"tp"}]>
#rows = #mf.sharding<@mesh, [{"tp"}, {}]>

!tokens = tensor<1x512xf32>
!hidden = tensor<1x512x768xf32>
!qkv = tensor<1x512x2304xf32>
!heads = tensor<1x512x12x64xf32>
!wide = tensor<1x512x3072xf32>
!vector = tensor<768xf32>

func.func private @layer_norm(%x: !hidden, %scale: !vector, %shift: !vector) -> !hidden {
  %width = mf.constant dense<768.0> : !tokens
  %sum = mf.reduce sum %x dims [2] : !hidden to !tokens
  %mean = mf.div %sum, %width : !tokens
  %means = mf.broadcast %mean dims [0, 1] : !tokens to !hidden
  %centered = mf.sub %x, %means : !hidden

  %squares = mf.mul %centered, %centered : !hidden
  %square_sum = mf.reduce sum %squares dims [2] : !hidden to !tokens
  %variance = mf.div %square_sum, %width : !tokens
  %epsilon = mf.constant dense<1.0e-5> : !tokens
  %padded = mf.add %variance, %epsilon : !tokens
  %factor = mf.rsqrt %padded : !tokens
  %factors = mf.broadcast %factor dims [0, 1] : !tokens to !hidden
  %normal = mf.mul %centered, %factors : !hidden

  %scales = mf.broadcast %scale dims [2] : !vector to !hidden
  %shifts = mf.broadcast %shift dims [2] : !vector to !hidden
  %scaled = mf.mul %normal, %scales : !hidden
  %result = mf.add %scaled, %shifts : !hidden
  return %result : !hidden
}

func.func private @block(%x: !hidden,
                         %norm1_scale: !vector, %norm1_shift: !vector,
                         %qkv_weight: tensor<768x2304xf32>, %qkv_bias: tensor<2304xf32>,
                         %out_weight: tensor<768x768xf32>, %out_bias: !vector,
                         %norm2_scale: !vector, %norm2_shift: !vector,
                         %up_weight: tensor<768x3072xf32>, %up_bias: tensor<3072xf32>,
                         %down_weight: tensor<3072x768xf32>, %down_bias: !vector) -> !hidden {
  // Attention. The checkpoint keeps Q, K and V side by side in one matrix. The compiler moves the
  // three slices onto the weight, and gives each device whole heads of each.
  %norm1 = mf.call @layer_norm(%x, %norm1_scale, %norm1_shift)
      : (!hidden, !vector, !vector) -> !hidden
  %qkv_product = mf.einsum "bsd,de->bse" %norm1, %qkv_weight
      : (!hidden, tensor<768x2304xf32>) -> !qkv
  %qkv_biases = mf.broadcast %qkv_bias dims [2] : tensor<2304xf32> to !qkv
  %qkv = mf.add %qkv_product, %qkv_biases : !qkv
  %q = mf.slice %qkv starts [0, 0, 0] : !qkv to !hidden
  %k = mf.slice %qkv starts [0, 0, 768] : !qkv to !hidden
  %v = mf.slice %qkv starts [0, 0, 1536] : !qkv to !hidden
  %q_heads = mf.reshape %q : !hidden to !heads
  %k_heads = mf.reshape %k : !hidden to !heads
  %v_heads = mf.reshape %v : !hidden to !heads
  %attended = mf.attention %q_heads, %k_heads, %v_heads causal 0 : (!heads, !heads, !heads) -> !heads
  %joined = mf.reshape %attended : !heads to !hidden
  %out_product = mf.einsum "bsd,de->bse" %joined, %out_weight
      : (!hidden, tensor<768x768xf32>) -> !hidden
  %out_biases = mf.broadcast %out_bias dims [2] : !vector to !hidden
  %out = mf.add %out_product, %out_biases : !hidden
  %middle = mf.add %x, %out : !hidden

  // The MLP.
  %norm2 = mf.call @layer_norm(%middle, %norm2_scale, %norm2_shift)
      : (!hidden, !vector, !vector) -> !hidden
  %up_product = mf.einsum "bsd,df->bsf" %norm2, %up_weight
      : (!hidden, tensor<768x3072xf32>) -> !wide
  %up_biases = mf.broadcast %up_bias dims [2] : tensor<3072xf32> to !wide
  %up = mf.add %up_product, %up_biases : !wide
  %active = mf.gelu_tanh %up : !wide
  %down_product = mf.einsum "bsf,fd->bsd" %active, %down_weight
      : (!wide, tensor<3072x768xf32>) -> !hidden
  %down_biases = mf.broadcast %down_bias dims [2] : !vector to !hidden
  %down = mf.add %down_product, %down_biases : !hidden
  %result = mf.add %middle, %down : !hidden
  return %result : !hidden
}

func.func @main(
    %x: tensor<1x512x768xf32, #residual> {mf.name = "x"},
    %norm1_scale: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.ln_1.weight"},
    %norm1_shift: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.ln_1.bias"},
    %qkv_weight: tensor<768x2304xf32, #columns> {mf.weight, mf.name = "h.0.attn.c_attn.weight"},
    %qkv_bias: tensor<2304xf32, #split> {mf.weight, mf.name = "h.0.attn.c_attn.bias"},
    %out_weight: tensor<768x768xf32, #rows> {mf.weight, mf.name = "h.0.attn.c_proj.weight"},
    %out_bias: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.attn.c_proj.bias"},
    %norm2_scale: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.ln_2.weight"},
    %norm2_shift: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.ln_2.bias"},
    %up_weight: tensor<768x3072xf32, #columns> {mf.weight, mf.name = "h.0.mlp.c_fc.weight"},
    %up_bias: tensor<3072xf32, #split> {mf.weight, mf.name = "h.0.mlp.c_fc.bias"},
    %down_weight: tensor<3072x768xf32, #rows> {mf.weight, mf.name = "h.0.mlp.c_proj.weight"},
    %down_bias: tensor<768xf32, #whole> {mf.weight, mf.name = "h.0.mlp.c_proj.bias"}
) -> (tensor<1x512x768xf32, #residual> {mf.name = "y"}) {
  %y = mf.call @block(%x, %norm1_scale, %norm1_shift, %qkv_weight, %qkv_bias, %out_weight, %out_bias,
                      %norm2_scale, %norm2_shift, %up_weight, %up_bias, %down_weight, %down_bias)
      : (tensor<1x512x768xf32, #residual>,
         tensor<768xf32, #whole>, tensor<768xf32, #whole>,
         tensor<768x2304xf32, #columns>, tensor<2304xf32, #split>,
         tensor<768x768xf32, #rows>, tensor<768xf32, #whole>,
         tensor<768xf32, #whole>, tensor<768xf32, #whole>,
         tensor<768x3072xf32, #columns>, tensor<3072xf32, #split>,
         tensor<3072x768xf32, #rows>, tensor<768xf32, #whole>) -> tensor<1x512x768xf32, #residual>
  return %y : tensor<1x512x768xf32, #residual>
}
