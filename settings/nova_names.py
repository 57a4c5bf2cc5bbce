"""The names in a nova.conf that kilonova does not use, so that none is taken for a typo.

They are those of Nova 34 and its oslo libraries, and retired ones that old files still carry.
"""

from types import MappingProxyType

from .sections.quota import QuotaSettings

_SECTIONS = """
    api api_database barbican barbican_service_user cache cinder compute console consoleauth cors
    cyborg devices ephemeral_storage_encryption glance guestfs healthcheck image_cache ironic
    key_manager keymgr keystone keystone_authtoken libvirt manila metrics mks neutron
    oslo_concurrency oslo_limit oslo_messaging_kafka oslo_messaging_metrics oslo_messaging_tracing
    oslo_middleware oslo_middleware_tracing oslo_policy oslo_reports oslo_versionedobjects pci
    placement placement_database privsep quota sample_castellan_source sample_remote_file_source
    serial_console service_user spice ssl vault vendordata_dynamic_auth vmware vnc workarounds wsgi
    zvm
"""
_DEFAULT = """
    allow_resize_to_same_host amqp_auto_delete amqp_durable_queues api_paste_config
    arq_binding_timeout auth_strategy backdoor_port backdoor_socket block_device_allocate_retries
    block_device_allocate_retries_interval cell_worker_thread_pool_size cert client_socket_timeout
    compute_monitors concurrency_backend config_dir config_drive_format config_file config_source
    console_allowed_origins console_driver console_host console_token_ttl daemon
    default_access_ip_network_name default_ephemeral_format default_green_pool_size
    default_log_levels default_notification_level default_thread_pool_size disk_weight_multiplier
    enable_new_services enabled_apis executor_thread_pool_size fatal_deprecations firewall_driver
    flat_injected force_config_drive force_raw_images heal_instance_info_cache_interval
    image_cache_manager_interval image_cache_subdirectory_name image_driver
    injected_network_template instance_build_timeout instance_delete_interval instance_format
    instance_name_template instance_usage_audit instance_usage_audit_period instance_uuid_format
    instances_path internal_service_availability_zone key live_migration_retry_count log_color
    log_config_append log_date_format log_dir log_file log_format log_options log_rotate_interval
    log_rotate_interval_type log_rotation_type logging_context_format_string
    logging_debug_format_suffix logging_default_format_string logging_exception_prefix
    logging_user_identity_format manager_shutdown_timeout max_concurrent_builds
    max_concurrent_live_migrations max_concurrent_snapshots max_header_line max_local_block_devices
    max_logfile_count max_logfile_size_mb maximum_instance_delete_attempts migrate_max_retries
    mkisofs_cmd my_block_storage_ip my_ip my_shared_fs_storage_ip network_allocate_retries
    network_driver non_inheritable_image_properties notification_driver notification_topics
    notify_on_state_change novncproxy_base_url novncproxy_host novncproxy_port
    osapi_compute_unique_server_name_scope password_length pci_alias pci_passthrough_whitelist
    periodic_enable periodic_fuzzy_delay pointer_model preallocate_images publish_errors pybasedir
    quota_cores quota_injected_file_content_bytes quota_injected_file_path_length
    quota_injected_files quota_instances quota_key_pairs quota_metadata_items quota_ram
    quota_server_group_members quota_server_groups rabbit_ha_queues rabbit_host rabbit_hosts
    rabbit_password rabbit_port rabbit_retry_backoff rabbit_retry_interval rabbit_userid
    rabbit_virtual_host ram_weight_multiplier rate_limit_burst rate_limit_except_level
    rate_limit_interval reboot_timeout reclaim_instance_interval record reimage_timeout_per_gb
    remove_unused_base_images remove_unused_original_minimum_age_seconds rescue_timeout
    reserved_huge_pages resize_confirm_window resize_fs_using_block_device
    resume_guests_state_on_host_boot rootwrap_config rpc_backend rpc_cast_timeout rpc_ping_enabled
    rpc_thread_pool_size run_external_periodic_tasks running_deleted_instance_action
    running_deleted_instance_poll_interval running_deleted_instance_timeout
    scheduler_available_filters scheduler_default_filters scheduler_driver
    scheduler_host_subset_size scheduler_instance_sync_interval scheduler_max_attempts
    scheduler_weight_classes secure_proxy_ssl_header servicegroup_driver shelved_offload_time
    shelved_poll_interval shutdown_timeout source_is_ipv6 sql_connection ssl_only
    stale_share_access_reconcile_interval sync_power_state_interval sync_power_state_pool_size
    syslog_log_facility tcp_keepidle tempdir thread_pool_statistic_period timeout_nbd use_cow_images
    use_journal use_json use_neutron use_rootwrap_daemon use_stderr use_syslog vcpu_pin_set verbose
    vif_plugging_is_fatal vif_plugging_timeout virt_mkfs vnc_enabled volume_driver
    volume_usage_poll_interval web wsgi_default_pool_size wsgi_keep_alive wsgi_log_format
    wsgi_server_debug
"""
_DATABASE = """
    asyncio_connection asyncio_slave_connection backend connection_debug connection_parameters
    connection_recycle_time connection_trace db_inc_retry_interval db_max_retries
    db_max_retry_interval db_retry_interval idle_timeout max_overflow max_retries min_pool_size
    mysql_sql_mode mysql_wsrep_sync_wait pool_timeout retry_interval slave_connection
    sqlite_synchronous synchronous_reader use_db_reconnect use_tpool
"""
_SCHEDULER = """
    discover_hosts_in_cells_interval driver enable_isolated_aggregate_filtering host_manager
    image_metadata_prefilter limit_tenants_to_placement_aggregate max_placement_results
    periodic_task_interval placement_aggregate_required_for_tenants
    query_placement_for_availability_zone query_placement_for_image_type_support
    query_placement_for_routed_network_aggregates workers
"""
_FILTER_SCHEDULER = """
    aggregate_image_properties_isolation_namespace aggregate_image_properties_isolation_separator
    available_filters baremetal_enabled_filters build_failure_weight_multiplier
    cross_cell_move_weight_multiplier hypervisor_version_weight_multiplier
    image_properties_default_architecture image_props_weight_multiplier image_props_weight_setting
    io_ops_weight_multiplier isolated_hosts isolated_images max_instances_per_host
    max_io_ops_per_host num_instances_weight_multiplier pci_in_placement pci_weight_multiplier
    restrict_isolated_hosts_to_isolated_images shuffle_best_same_weighed_hosts
    soft_affinity_weight_multiplier soft_anti_affinity_weight_multiplier track_instance_changes
    use_baremetal_filters
"""
_CONDUCTOR = """
    manager topic use_local workers
"""
_QUOTA = """
    count_usage_from_placement driver fixed_ips floating_ips injected_file_content_bytes
    injected_file_path_length injected_files max_age recheck_quota reservation_expire
    security_group_rules security_groups unified_limits_resource_list
    unified_limits_resource_strategy until_refresh
"""
_UPGRADE_LEVELS = """
    baseapi cells cert console consoleauth intercell network
"""
_OSLO_MESSAGING_RABBIT = """
    conn_pool_min_size conn_pool_ttl direct_mandatory_flag enable_cancel_on_failover
    heartbeat_in_pthread heartbeat_rate kombu_missing_consumer_retry_timeout kombu_reconnect_delay
    kombu_reconnect_splay kombu_reconnect_timeout kombu_ssl_ca_certs kombu_ssl_certfile
    kombu_ssl_keyfile kombu_ssl_version rabbit_durable_queues rabbit_host rabbit_hosts
    rabbit_login_method rabbit_max_retries rabbit_password rabbit_port rabbit_use_ssl rabbit_userid
    rabbit_virtual_host rpc_conn_pool_size ssl_enforce_fips_mode ssl_version tls_maximum_version
    tls_minimum_version
"""
_OSLO_MESSAGING_NOTIFICATIONS = """
    retry
"""
_NOTIFICATIONS = """
    bdms_in_notifications default_level default_publisher_id include_share_mapping
    notify_on_api_faults notify_on_state_change
"""
_PCI = """
    alias device_spec passthrough_whitelist pci_alias pci_passthrough_whitelist report_in_placement
"""
_NEUTRON = """
    default_floating_pool extension_sync_interval http_retries metadata_proxy_shared_secret
    ovs_bridge physnets service_metadata_proxy url url_timeout
"""
_LIBVIRT = """
    ceph_mount_options ceph_mount_point_base connection_uri cpu_mode cpu_model cpu_model_extra_flags
    cpu_models cpu_power_governor_high cpu_power_governor_low cpu_power_management
    cpu_power_management_strategy device_detach_attempts device_detach_timeout disk_cachemodes
    disk_prefix enabled_perf_events file_backed_memory gid_maps hw_disk_discard hw_machine_type
    images_address_space_limit images_cpu_time_limit images_rbd_ceph_conf
    images_rbd_glance_copy_poll_interval images_rbd_glance_copy_timeout images_rbd_glance_store_name
    images_rbd_pool images_type images_volume_group inject_key inject_partition inject_password
    iscsi_iface iscsi_transport iscsi_use_multipath iser_use_multipath live_migration_bandwidth
    live_migration_completion_timeout live_migration_downtime live_migration_downtime_delay
    live_migration_downtime_steps live_migration_inbound_addr live_migration_monitor_interval
    live_migration_parallel_connections live_migration_permit_auto_converge
    live_migration_permit_post_copy live_migration_scheme live_migration_timeout_action
    live_migration_tunnelled live_migration_uri live_migration_with_native_tls max_queues
    mem_stats_period_seconds migration_inbound_addr nfs_mount_options nfs_mount_point_base
    num_aoe_discover_tries num_intel_tdx_guests num_iscsi_scan_tries num_iser_scan_tries
    num_nvme_discover_tries num_pcie_ports num_volume_scan_tries pmem_namespaces quobyte_client_cfg
    quobyte_mount_point_base rbd_connect_timeout rbd_destroy_volume_retries
    rbd_destroy_volume_retry_interval rbd_secret_uuid rbd_user realtime_scheduler_priority
    remote_filesystem_transport rescue_image_id rescue_kernel_id rescue_ramdisk_id rng_dev_path
    rx_queue_size smbfs_mount_options smbfs_mount_point_base snapshot_compression
    snapshot_image_format snapshots_directory sparse_logical_volumes supported_tpm_secret_security
    swtpm_enabled swtpm_group swtpm_user sysinfo_serial tb_cache_size tx_queue_size uid_maps
    use_default_aio_mode_for_volumes use_virtio_for_bridges virt_type volume_clear volume_clear_size
    volume_enforce_multipath volume_use_multipath vzstorage_cache_path vzstorage_log_path
    vzstorage_mount_group vzstorage_mount_opts vzstorage_mount_perms vzstorage_mount_point_base
    vzstorage_mount_user wait_soft_reboot_seconds
"""
_IRONIC = """
    api_endpoint api_max_retries api_retry_interval auth_plugin auth_section auth_type auth_url
    cafile certfile collect_timing conductor_group connect_retries connect_retry_delay
    default_domain_id default_domain_name domain_id domain_name endpoint endpoint_override insecure
    keyfile max_version min_version partition_key password peer_list project_domain_id
    project_domain_name project_id project_name region_name retriable_status_codes
    serial_console_state_timeout service_name service_type shard split_loggers status_code_retries
    status_code_retry_delay system_scope tenant_id tenant_name timeout tls_ciphers tls_min_version
    token trust_id user_domain_id user_domain_name user_id username valid_interfaces version
    vnc_console_state_timeout
"""
_COMPUTE = """
    consecutive_build_service_disable_threshold image_type_exclude_list
    live_migration_wait_for_vif_plug max_concurrent_disk_ops max_disk_devices_to_attach
    resource_provider_association_refresh
    sharing_providers_max_uuids_per_request shutdown_retry_interval update_resources_max_workers
    vmdk_allowed_types
"""
_WORKAROUNDS = """
    disable_compute_service_check_for_ffu disable_deep_image_inspection
    disable_group_policy_check_upcall disable_libvirt_livesnapshot disable_rootwrap
    enable_numa_live_migration enable_qemu_monitor_announce_self
    ensure_libvirt_rbd_instance_dir_cleanup handle_virt_lifecycle_events libvirt_disable_apic
    never_download_image_if_on_rbd qemu_monitor_announce_self_count
    qemu_monitor_announce_self_interval reserve_disk_resource_for_image_cache
    skip_cpu_compare_at_startup skip_cpu_compare_on_dest skip_hypervisor_version_check_on_lm
    skip_reserve_in_use_ironic_nodes unified_limits_count_pcpu_as_vcpu
    wait_for_vif_plugged_event_during_hard_reboot
"""
_KEYSTONE_AUTHTOKEN = """
    admin_password admin_tenant_name admin_token admin_user application_credential_name
    auth_admin_prefix auth_host auth_plugin auth_port auth_protocol auth_uri auth_version cache
    cache_secret_key cache_security_strategy check_revocations_for_cached collect_timing
    default_domain_id default_domain_name delay_auth_decision domain_id domain_name
    enforce_token_bind hash_algorithms http_request_max_retries identity_uri
    include_service_catalog interface memcache_password memcache_pool_conn_get_timeout
    memcache_pool_dead_retry memcache_pool_maxsize memcache_pool_socket_timeout
    memcache_pool_unused_timeout memcache_sasl_enabled memcache_secret_key
    memcache_security_strategy memcache_servers memcache_tls_allowed_ciphers memcache_tls_cafile
    memcache_tls_certfile memcache_tls_enabled memcache_tls_keyfile memcache_use_advanced_pool
    memcache_username memcached_servers oauth2_client_id oauth2_client_secret oauth2_endpoint
    region_name revocation_cache_time service_type
    signing_dir split_loggers tenant_id tenant_name timeout trust_id use_oslo_cache user_name
    valid_interfaces
"""
_OSLO_MIDDLEWARE = """
    http_basic_auth_user_file max_request_body_size secure_proxy_ssl_header
"""
_OSLO_POLICY = """
    policy_default_rule remote_content_type remote_ssl_ca_crt_file remote_ssl_client_crt_file
    remote_ssl_client_key_file remote_ssl_verify_server_crt remote_timeout
"""

NOVA_SECTIONS = tuple(_SECTIONS.split())

# A section of ours that is not here is ours alone, and may hold no unknown option.
NOVA_OPTIONS = MappingProxyType(
    {
        "default": _DEFAULT,
        "database": _DATABASE,
        "api_database": f"{_DATABASE} max_pool_size",
        "scheduler": _SCHEDULER,
        "filter_scheduler": _FILTER_SCHEDULER,
        "conductor": _CONDUCTOR,
        "quota": _QUOTA,
        "upgrade_levels": _UPGRADE_LEVELS,
        "oslo_messaging_rabbit": _OSLO_MESSAGING_RABBIT,
        "oslo_messaging_notifications": _OSLO_MESSAGING_NOTIFICATIONS,
        "notifications": _NOTIFICATIONS,
        "pci": _PCI,
        "metrics": "required",
        "neutron": f"{_NEUTRON} {_IRONIC}",  # both have keystoneauth's options
        "compute": _COMPUTE,
        "workarounds": _WORKAROUNDS,
        "libvirt": _LIBVIRT,
        "ironic": _IRONIC,
        "keystone_authtoken": _KEYSTONE_AUTHTOKEN,
        "oslo_middleware": _OSLO_MIDDLEWARE,
        "oslo_policy": _OSLO_POLICY,
    }
)

# Other names for options that we do use: deprecated ones that Nova still honours, and Nova's names
# for what we keep in a section of our own.
OLDER_NAMES = MappingProxyType(
    {
        ("default", "notification_format"): ("notifications", "notification_format"),
        ("default", "pci_alias"): ("pci", "alias"),
        ("ironic", "partition_key"): ("ironic", "conductor_group"),
        ("keystone_authtoken", "auth_uri"): ("keystone_authtoken", "www_authenticate_uri"),
        **{
            (section, older): (section, current)
            for section in ("ironic", "keystone_authtoken", "neutron")
            for older, current in (
                ("auth_plugin", "auth_type"),
                ("user_name", "username"),
                ("tenant_id", "project_id"),
                ("tenant_name", "project_name"),
            )
        },
        # oslo.messaging honours these in the older releases of Nova that we run beside.
        **{
            ("oslo_messaging_rabbit", older): ("oslo_messaging_rabbit", current)
            for older, current in (
                ("rabbit_use_ssl", "ssl"),
                ("kombu_ssl_ca_certs", "ssl_ca_file"),
                ("kombu_ssl_certfile", "ssl_cert_file"),
                ("kombu_ssl_keyfile", "ssl_key_file"),
                ("rabbit_quroum_max_memory_bytes", "rabbit_quorum_max_memory_bytes"),
                ("rabbit_quroum_max_memory_length", "rabbit_quorum_max_memory_length"),
            )
        },
        **{
            ("default", name): ("oslo_messaging_rabbit", name)
            for name in ("amqp_auto_delete", "rabbit_ha_queues", "rabbit_retry_backoff")
        },
        **{("default", f"quota_{name}"): ("quota", name) for name in QuotaSettings.model_fields},
        ("default", "notification_transport_url"): (
            "oslo_messaging_notifications",
            "transport_url",
        ),
        ("default", "notification_driver"): ("oslo_messaging_notifications", "driver"),
        ("default", "notification_topics"): ("oslo_messaging_notifications", "topics"),
        ("default", "instance_build_timeout"): ("conductor", "build_timeout"),
        ("default", "resize_confirm_window"): ("conductor", "confirm_time"),
        ("api", "max_limit"): ("kilonova_api", "max_limit"),
        ("oslo_middleware", "max_request_body_size"): ("kilonova_api", "max_request_body_size"),
    }
)
# At 0 these turn Nova's limit off. Ours cannot be turned off, so they are then not obeyed.
ZERO_IS_NEVER = (
    ("default", "instance_build_timeout"),
    ("default", "resize_confirm_window"),
    ("api", "max_limit"),
)

# The defaults of options that we do not use, and that files refer to with $name.
NOVA_DEFAULTS = MappingProxyType(
    {
        ("default", "instances_path"): "$state_path/instances",
        ("default", "log_dir"): "",
        ("default", "my_block_storage_ip"): "$my_ip",
        ("default", "my_shared_fs_storage_ip"): "$my_ip",
        ("default", "tempdir"): "",
    }
)
