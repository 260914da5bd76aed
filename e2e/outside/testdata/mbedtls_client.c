/* Shakes hands as firmware does, and exits with 0 if the certificate fits. Arguments: CA file, port, expected name. */
#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <stdio.h>

int main(int argc, char **argv) {
	mbedtls_entropy_context entropy;
	mbedtls_ctr_drbg_context random;
	mbedtls_x509_crt ca;
	mbedtls_ssl_config config;
	mbedtls_ssl_context tls;
	mbedtls_net_context socket;
	mbedtls_entropy_init(&entropy);
	mbedtls_ctr_drbg_init(&random);
	mbedtls_x509_crt_init(&ca);
	mbedtls_ssl_config_init(&config);
	mbedtls_ssl_init(&tls);
	mbedtls_net_init(&socket);

	if (argc != 4 || mbedtls_ctr_drbg_seed(&random, mbedtls_entropy_func, &entropy, NULL, 0) || mbedtls_x509_crt_parse_file(&ca, argv[1]) ||
	    mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT))
		return 2;
	mbedtls_ssl_conf_authmode(&config, MBEDTLS_SSL_VERIFY_REQUIRED);
	mbedtls_ssl_conf_ca_chain(&config, &ca, NULL);
	mbedtls_ssl_conf_rng(&config, mbedtls_ctr_drbg_random, &random);
	if (mbedtls_ssl_setup(&tls, &config) || mbedtls_ssl_set_hostname(&tls, argv[3]) ||
	    mbedtls_net_connect(&socket, "127.0.0.1", argv[2], MBEDTLS_NET_PROTO_TCP))
		return 2;
	mbedtls_ssl_set_bio(&tls, &socket, mbedtls_net_send, mbedtls_net_recv, NULL);
	if (mbedtls_ssl_handshake(&tls) == 0)
		return 0;

	char why[512];
	mbedtls_x509_crt_verify_info(why, sizeof why, "", mbedtls_ssl_get_verify_result(&tls));
	fputs(why, stderr);
	return 1;
}
